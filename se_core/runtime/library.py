"""Building generated C into a shared library for this processor, and loading it."""

import ctypes
import json
import os
import shlex
import subprocess
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import takewhile
from pathlib import Path

import numpy as np

from se_core.compiler.errors import NativeUnavailable
from se_core.runtime.engine import Samples

FLAGS = ["-O2", "-march=native", "-fPIC"]
CACHE_LINE = 64  # bytes


class CCompiler:
    """The one that $CC names, or else `cc`."""

    def __init__(self) -> None:
        try:
            words = shlex.split(os.environ.get("CC", "")) or ["cc"]
        except ValueError as error:
            raise NativeUnavailable(f"CC is not a valid command ({error}).") from error
        # Our flags go between the program, which may be "ccache gcc", and the user's own options.
        # So those win: CC="gcc -march=x86-64-v3" builds for AVX2.
        program = list(takewhile(lambda word: not word.startswith("-"), words))
        self.command = [*program, *FLAGS, *words[len(program) :]]
        # These name the compiler's version and every feature of the processor that it will use.
        self.macros = self._call("-dM", "-E", "-x", "c", os.devnull)
        self.lanes = 1
        if "#define __AVX__ " in self.macros:
            self.lanes = 8  # under AVX-512 too: tiny models have too few channels to fill 16
        elif "#define __SSE2__ " in self.macros or "#define __aarch64__ " in self.macros:
            self.lanes = 4

    def build(self, source: str, folder: Path) -> Path:
        code, library = folder / "model.c", folder / "model.so"
        code.write_text(source, encoding="utf-8")
        self._call("-shared", str(code), "-o", str(library))
        return library

    def _call(self, *arguments: str) -> str:
        remedy = "Install GCC or Clang, or set CC to one of them."
        try:
            result = subprocess.run(
                [*self.command, *arguments],
                stdin=subprocess.DEVNULL,  # it may be carrying audio
                capture_output=True,
                text=True,
                errors="replace",
            )
        except OSError as error:
            raise NativeUnavailable(f"Found no C compiler {self.command[0]!r}. {remedy}") from error
        if result.returncode:
            detail = " ".join(result.stderr.split())[:300] or f"status {result.returncode}"
            raise NativeUnavailable(
                f"The C compiler {self.command[0]!r} failed: {detail}. {remedy}"
            )
        return result.stdout


class Library:
    """A loaded build of compiler/c/library.c. Calls into it release the GIL."""

    def __init__(self, path: Path) -> None:
        try:
            library = ctypes.CDLL(str(path))
        except OSError as error:
            raise NativeUnavailable(f"The compiled model does not load ({error}).") from error
        library.describe.restype = ctypes.c_char_p
        description = json.loads(library.describe())
        self.metadata: dict[str, str] = description["metadata"]
        self.inputs = {name: slice(*span) for name, span in description["inputs"].items()}
        self.outputs = {name: slice(*span) for name, span in description["outputs"].items()}
        self.floats: int = description["memory"]
        self.hop, self.run = library.hop, library.run
        self.hop.restype = self.run.restype = None
        self.run.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_size_t]


class Instance:
    """A library with a memory of its own. Fill `inputs`, call `step()`, read `outputs`."""

    def __init__(self, library: Library) -> None:
        # Beginning on a cache line, no vector straddles two.
        memory = np.zeros(library.floats + CACHE_LINE, np.float32)
        memory = memory[-memory.ctypes.data % CACHE_LINE // memory.itemsize :]
        self.inputs: dict[str, Samples] = {n: memory[span] for n, span in library.inputs.items()}
        self.outputs: dict[str, Samples] = {n: memory[span] for n, span in library.outputs.items()}
        address = memory.ctypes.data_as(ctypes.c_void_p)  # which keeps the array alive
        self.step = partial(library.hop, address)
        self._run = partial(library.run, address)

    def run(self, arrays: Mapping[str, Samples], steps: int) -> None:
        """Many steps. Contiguous `arrays` take the place of the inputs and outputs so named."""
        self._run(_addresses(self.inputs, arrays), _addresses(self.outputs, arrays), steps)


def _addresses(names: Iterable[str], arrays: Mapping[str, Samples]) -> object:
    addresses = [arrays[name].ctypes.data if name in arrays else None for name in names]
    return (ctypes.c_void_p * len(addresses))(*addresses)
