import importlib

import pytest

from tests.corpus import ROOT


@pytest.fixture
def tool(monkeypatch):
    """Import a script of tools/, which finds the others beside it."""
    monkeypatch.syspath_prepend(ROOT / "tools")
    return importlib.import_module
