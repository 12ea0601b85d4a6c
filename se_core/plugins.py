"""Building the class that a config names, such as a model or a loss."""

import difflib
import inspect
import pkgutil
from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from se_core.errors import UserError

Built = TypeVar("Built")


def unknown_key(key: str, known: Collection[str]) -> UserError:
    """The error for a misspelt key, with the nearest right one."""
    nearest = difflib.get_close_matches(key, known, n=1, cutoff=0)
    remedy = f"Did you mean {nearest[0]}?" if nearest else "Remove it."
    return UserError(f"There is no setting {key}. {remedy}")


def build(settings: Mapping[str, Any], base: type[Built], key: str) -> Built:
    """Call the class at `settings["type"]` with the other entries. `key` names them in errors."""
    arguments = dict(settings)
    name = arguments.pop("type", None)
    try:
        found = pkgutil.resolve_name(str(name))
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"{key}.type is {name}, which cannot be imported ({error}). "
            "Write it as MODULE.CLASS; a module in the recipe's folder works too."
        ) from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UserError(f"{key}.type is {name}; it must be a subclass of {base.__name__}.")

    known = [f"{key}.{parameter}" for parameter in inspect.signature(found).parameters]
    for argument in arguments:
        if f"{key}.{argument}" not in known:
            raise unknown_key(f"{key}.{argument}", known)
    try:
        return found(**arguments)
    except (TypeError, ValueError) as error:
        raise UserError(f"{key} does not fit {name}: {error}") from error
