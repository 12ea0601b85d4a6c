"""Write docs/config.md from the settings and comments in se_core/config.py."""

import inspect
import re
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

from se_core.config import Config, MixingConfig

PAGE = Path(__file__).parents[1] / "docs" / "config.md"
INTRODUCTION = """\
# Settings

Every key of a recipe, with its default. A recipe's `conf/` overrides some of them, and
`key=value` on the command line overrides those; see [recipes.md](recipes.md#settings).
`tools/write_config_page.py` writes this page from `se_core/config.py`.
"""


def comments(section: Any) -> dict[str, str]:
    """The comment after each field, or above it. A subclass's own comment wins."""
    found = {}
    for owner in reversed(type(section).__mro__[:-1]):
        pattern = r"^(?:    # (.*)\n)?    (\w+): .*?(?:  # (.*))?$"
        for above, name, after in re.findall(pattern, inspect.getsource(owner), re.MULTILINE):
            found[name] = above or after
    return found


def as_yaml(value: object) -> str:
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return str(list(value) if isinstance(value, tuple) else value)


def tables(section: Any, prefix: str) -> Iterator[str]:
    values = {field.name: getattr(section, field.name) for field in fields(section)}
    if prefix:
        yield f"\n## {prefix.rstrip('.')}\n"
    if isinstance(section, MixingConfig) and section != MixingConfig():
        ranges = f"`snr_db` is {as_yaml(section.snr_db)} and `level_db` {as_yaml(section.level_db)}"
        yield f"The keys of `data.mixing`, for held-out pairs. Every share is 0, {ranges}."
        return
    if prefix == "server.":
        yield "The keys of `train`, for the server model of a recipe that has one."
        return
    if not section.__doc__.startswith(type(section).__name__):  # else dataclass made it up
        yield f"{section.__doc__}\n"
    yield "| Key | Default | Meaning |\n| --- | --- | --- |"
    meanings = comments(section)
    for name, value in values.items():
        if not is_dataclass(value):
            yield f"| `{prefix}{name}` | `{as_yaml(value)}` | {meanings[name]} |"
    for name, value in values.items():
        if is_dataclass(value):
            yield from tables(value, f"{prefix}{name}.")


def page() -> str:
    return "\n".join([INTRODUCTION, *tables(Config(), "")]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
