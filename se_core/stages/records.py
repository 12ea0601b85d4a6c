"""What a stage depended on when it ran, which tells whether it has to run again."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from se_core.config import Config, as_list
from se_core.data.corpora import files_of_kaldi_list
from se_core.files import write_json
from se_core.stages.settings import flatten

# Settings of this name choose where and how fast a stage runs, and not what it makes.
HOW_TO_RUN = {
    "workers",
    "task",
    "tasks",
    "logger",
    "accelerator",
    "compile",
    "devices",
    "nodes",
    "save_seconds",
}


@dataclass(frozen=True)
class Needs:
    """What a stage declares about itself."""

    settings: Sequence[str]  # keys or sections of the config; "-key" leaves one out
    sources: Sequence[str]  # keys whose values are the user's own files or folders
    reads: Sequence[str]  # paths or patterns in the experiment folder
    writes: Sequence[str]
    local_code: bool  # whether it uses modules in the recipe's folder, such as model.py

    def fingerprint(self, script: Path, config: Config, exp: Path) -> dict[str, Any]:
        """Plain JSON that differs whenever something that the stage depends on does."""
        values = dict(flatten(asdict(config)))
        found = {key: value for key, value in values.items() if self._depends_on(key)}
        for key, paths in self.source_paths(config).items():
            found[f"the files of {key}"] = [_listing_hash(path) for path in paths]
        for pattern in self.reads:
            found[pattern] = [_content_hash(path) for path in sorted(exp.glob(pattern))]
        for path in [script, *(_local_modules(script.parent) if self.local_code else [])]:
            found[path.relative_to(script.parent).as_posix()] = _content_hash(path)
        return dict(json.loads(json.dumps(found)))

    def source_paths(self, config: Config) -> dict[str, list[Path]]:
        values = dict(flatten(asdict(config)))
        return {key: [Path(path) for path in as_list(values[key])] for key in self.sources}

    def _depends_on(self, key: str) -> bool:
        if key.partition(".")[2] in HOW_TO_RUN or f"-{key}" in self.settings:
            return False
        return any(f"{key}.".startswith(f"{section}.") for section in self.settings)


@dataclass(frozen=True)
class Record:
    """It holds the stage's needs, so that the runner can check it without importing the script."""

    needs: Needs
    fingerprint: dict[str, Any]
    finished: bool
    outputs: Sequence[str] = ()  # the files that were there when it finished

    @staticmethod
    def path(script: Path, exp: Path) -> Path:
        return exp / ".stages" / f"{script.stem}.json"

    @classmethod
    def read(cls, script: Path, exp: Path) -> Self | None:
        path = cls.path(script, exp)
        if not path.exists():
            return None
        stored = json.loads(path.read_bytes())
        return cls(Needs(**stored.pop("needs")), **stored)

    @staticmethod
    def unfinished_outputs(exp: Path) -> dict[Path, str]:
        """What stages that were stopped were writing, with each one's name."""
        outputs: dict[Path, str] = {}
        for path in exp.glob(".stages/[0-9]*.json"):
            stored = json.loads(path.read_bytes())
            if not stored["finished"]:
                outputs |= {exp / name: path.stem for name in stored["needs"]["writes"]}
        return outputs

    def write(self, script: Path, exp: Path) -> None:
        write_json(self.path(script, exp), asdict(self))

    def changes(self, fingerprint: dict[str, Any]) -> list[str]:
        """A setting that did not exist when the stage ran counts as having had its default."""
        defaults = json.loads(json.dumps(dict(flatten(asdict(Config())))))
        earlier = {name: defaults.get(name) for name in fingerprint} | self.fingerprint
        return [name for name, value in earlier.items() if value != fingerprint.get(name)]

    def is_whole(self, exp: Path) -> bool:
        return self.finished and all((exp / name).exists() for name in self.outputs)


def files_below(path: Path) -> list[Path]:
    """The file itself, or all in a folder. Links are followed: corpora are made of them."""
    found, seen = [path] if path.is_file() else [], set()
    for folder, subfolders, names in os.walk(path, followlinks=True):
        real = Path(folder).resolve()
        subfolders[:] = [] if real in seen else sorted(x for x in subfolders if x[0] != ".")
        seen.add(real)
        found += [Path(folder, name) for name in sorted(names) if name[0] != "."]
    return [file for file in found if file.exists()]


def _local_modules(recipe: Path) -> list[Path]:
    """Python files that the scripts can import, which a name that starts with a digit is not."""
    packages = [marker.parent for marker in recipe.glob("*/__init__.py")]
    modules = [path for path in recipe.glob("*.py") if not path.name[0].isdigit()]
    modules += recipe.glob("[!.]*/*.py")
    return sorted({*modules, *(path for package in packages for path in package.rglob("*.py"))})


def _content_hash(path: Path) -> str:
    digest = hashlib.sha256()
    for file in files_below(path):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


def _listing_hash(path: Path) -> str:
    """By names, sizes and times, because a corpus is too large to read on every run."""
    digest = hashlib.sha256()
    for file in files_below(path) + files_of_kaldi_list(path):
        status = file.stat()
        name = Path(os.path.relpath(file, path))
        digest.update(ascii((name, status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()[:16]
