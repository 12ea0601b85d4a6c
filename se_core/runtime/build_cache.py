"""Keeping compiled models between runs.

An entry's name is a key of everything that went into it and a checksum of its bytes, and it
appears by one rename. So builds need no lock, and a damaged entry is never loaded.
"""

import hashlib
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

from se_core.files import replacing
from se_core.runtime.library import CCompiler, Library

GENERATOR = Path(__file__).parents[1] / "compiler"  # read, not imported: that would load ONNX


def digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(p).digest() for p in parts)).hexdigest()[:24]


def key_for(model: bytes, compiler: CCompiler) -> str:
    sources = sorted(path for path in GENERATOR.rglob("*") if path.suffix in (".py", ".c", ".h"))
    toolchain = "\n".join([*compiler.command, *sorted(compiler.macros.splitlines())])
    return digest(model, toolchain.encode(), *(path.read_bytes() for path in sources))


def entry_name(key: str, library: bytes) -> str:
    return f"{key}-{digest(key.encode(), library)}.so"


def cached_library(model: bytes, compiler: CCompiler, generate: Callable[[], str]) -> Library:
    """Load the library for `model`, after building it from `generate()` if there is none."""
    folder = platformdirs.user_cache_path("se-core") / "engines"
    key = key_for(model, compiler)
    if entry := intact_entry(folder, key):
        return Library(entry)

    with tempfile.TemporaryDirectory(prefix="se-core-", ignore_cleanup_errors=True) as scratch:
        built = compiler.build(generate(), Path(scratch))
        library = built.read_bytes()
        entry = folder / entry_name(key, library)
        try:
            with replacing(entry) as temporary:
                temporary.write_bytes(library)
        except OSError as error:
            print(
                f"Could not keep the engine ({error}), so the next run will build it again. "
                "Set XDG_CACHE_HOME to a writable folder.",
                file=sys.stderr,
            )
            return Library(built)
    return Library(entry)


def intact_entry(folder: Path, key: str) -> Path | None:
    with suppress(OSError):  # what cannot be read is built again
        for entry in folder.glob(f"{key}-*.so"):
            if entry.name == entry_name(key, entry.read_bytes()):
                return entry
    return None
