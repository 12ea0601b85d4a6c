"""Reading a recipe's settings from its config files and the command line."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from operator import attrgetter
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from se_core import pretrained
from se_core.config import PATH_KEYS, Config, as_list
from se_core.errors import UserError
from se_core.plugins import unknown_key
from se_core.stages.checks import check_settings

# Each of these describes a whole run. Any other config is an overlay, by default on the demo.
WHOLE_RUNS = ("demo", "smoke", "release", "paper")
# Their keys are the arguments of a class or of sbatch, which check them.
OPEN_SECTIONS = ("model", "loss", "options")
DEMO_CORPUS = Path(__file__).parents[1] / "demo_corpus"

Layer = list[tuple[str, DictConfig]]  # the values of one file or the command line, with sources

OmegaConf.register_resolver("demo_corpus", lambda: str(DEMO_CORPUS), replace=True)


def load_config(recipe: Path, confs: Sequence[str], overrides: Sequence[str]) -> Config:
    """The defaults, then conf/base.yaml, a whole run, the overlays, and each `key=value`."""

    def from_file(conf: str) -> Layer:
        path = _find(recipe, conf)
        return [(str(path), _read(path))]

    files = [from_file(conf) for conf in sorted(confs, key=lambda conf: conf not in WHOLE_RUNS)]
    typed = [(override, _parse(override)) for override in overrides]
    # A file of the user's own is a whole run too, if it says how long to train and on what.
    says_how_long = any(_keys(file) & {"train.steps", "train.max_time"} for file in files)
    names_corpus = any(_keys(layer) & {"data.speech", "data.clean"} for layer in [*files, typed])
    if not set(confs) & set(WHOLE_RUNS) and not (says_how_long and names_corpus):
        files.insert(0, from_file("demo"))

    merged = OmegaConf.structured(Config)
    for layer in [from_file("base"), *files, typed]:
        for source, values in layer:
            merged = _merge(merged, values, source)
        _drop_inherited_limits(merged, _keys(layer))
    try:
        config = OmegaConf.to_object(merged)
    except OmegaConfBaseException as error:
        raise _refused(error, "the settings") from error
    assert isinstance(config, Config)
    _make_paths_absolute(config)
    check_settings(config)
    return config


def flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every value under its dotted key."""
    for name, value in settings.items():
        if isinstance(value, dict) and value:
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _keys(layer: Layer) -> set[str]:
    plain: list[Any] = [OmegaConf.to_container(values) for _, values in layer]
    return {key for values in plain for key, _ in flatten(values)}


def _drop_inherited_limits(merged: DictConfig, keys: set[str]) -> None:
    """Who asks for a number of steps must not be stopped by an earlier layer's time, or back."""
    for section in ("train", "server", "distill", "quantize"):
        for given, other in (("steps", "max_time"), ("max_time", "steps")):
            is_alone = f"{section}.{given}" in keys and f"{section}.{other}" not in keys
            if is_alone and merged[section][given] is not None:
                merged[section][other] = None


def _find(recipe: Path, conf: str) -> Path:
    for path in (recipe / "conf" / f"{conf}.yaml", Path(conf).expanduser()):
        if path.is_file():
            return path
    names = sorted(path.stem for path in recipe.glob("conf/*.yaml") if path.stem != "base")
    raise UserError(f"The config {conf} is neither a file nor one of: {', '.join(names)}.")


def _read(path: Path) -> DictConfig:
    try:
        with path.open("rb") as file:  # as bytes, so that YAML honours a byte order mark
            layer = OmegaConf.load(file)
    except (yaml.YAMLError, OmegaConfBaseException) as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(layer, DictConfig) or not layer:
        raise UserError(f"{path} is empty or a list. It must hold `key: value` lines.")
    return layer


def _parse(override: str) -> DictConfig:
    key, equals, value = override.partition("=")
    if not equals or not key:
        raise UserError(
            f"{override} is not a setting. Write key=value, without spaces round the =."
        )
    section, _, name = key.rpartition(".")
    is_text = name in PATH_KEYS.get(section, ()) or name in ("max_time", "time")
    try:
        # YAML would read 1:30 as 90, a folder 010 as 8, and drop what follows a #.
        if is_text and value != "null" and not re.fullmatch(r"\[.*\]", value):
            layer = OmegaConf.create()
            OmegaConf.update(layer, key, value.replace("${", r"\${") or None)
            return layer
        return OmegaConf.from_dotlist([override])
    except (yaml.YAMLError, OmegaConfBaseException) as error:
        raise UserError(f"{override} cannot be read. Check its brackets and quotes.") from error


def _merge(merged: DictConfig, layer: DictConfig, source: str) -> DictConfig:
    known = dict(flatten(asdict(Config())))
    plain: Any = OmegaConf.to_container(layer)
    for key, value in flatten(plain):
        section, _, name = key.rpartition(".")
        is_open = any(part in OPEN_SECTIONS for part in section.split(".")[1:2])
        if not is_open and not any(f"{other}.".startswith(f"{key}.") for other in known):
            raise UserError(f"In {source}: {unknown_key(key, known)}")
        if is_open and name == "type" and value != OmegaConf.select(merged, key):
            OmegaConf.update(merged, section, {}, merge=False)  # another class, other arguments
    try:
        result = OmegaConf.merge(merged, layer)
    except (OmegaConfBaseException, TypeError) as error:
        raise _refused(error, source) from error
    assert isinstance(result, DictConfig)
    return result


def _refused(error: Exception, source: str) -> UserError:
    key = getattr(error, "full_key", None) or "a value"
    return UserError(f"In {source}: {key} does not fit. {str(error).splitlines()[0]}")


def _make_paths_absolute(config: Config) -> None:
    for section, keys in PATH_KEYS.items():
        settings = attrgetter(section)(config)
        for key in keys:
            value = getattr(settings, key)
            names_model = key in ("init", "teacher") and value in ["float", *pretrained.names()]
            if value is None or names_model:
                continue
            if not isinstance(value, str | list) or not all(isinstance(x, str) for x in value):
                raise UserError(f"{section}.{key} is {value}, not a path. Put the path in quotes.")
            paths = [
                x if "://" in x else str(Path(x).expanduser().resolve()) for x in as_list(value)
            ]
            setattr(settings, key, paths if isinstance(value, list) else paths[0])
