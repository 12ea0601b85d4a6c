import os
import shutil

import pytest

from tests.corpus import write_corpus

if shutil.which("nvidia-smi") is None:
    os.environ["TRITON_INTERPRET"] = "1"  # before any test imports Triton, or it has no effect


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """Keep built engines out of the user's cache, and training off the network and the GPU."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    os.environ |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    os.environ |= {"CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo"}


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Settings for a corpus of a few seconds. Do not change its files."""
    return write_corpus(tmp_path_factory.mktemp("corpus"))
