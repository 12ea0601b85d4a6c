"""The engine that runs a model file as generated C."""

import sys
from functools import partial
from pathlib import Path

import numpy as np

from se_core.model_file import FLOOR, ModelInfo
from se_core.runtime.build_cache import cached_library
from se_core.runtime.engine import Samples, output_for
from se_core.runtime.library import CCompiler, Library, run_arguments

FLOAT32 = np.dtype(np.float32)


class NativeEngine:
    name = "native"

    def __init__(self, path: Path) -> None:
        model, compiler = path.read_bytes(), CCompiler()
        generate = partial(generate_source, model, str(path), compiler.lanes)
        self.library = cached_library(model, compiler, generate)
        self.info = ModelInfo.from_metadata(self.library.metadata, str(path))

    def start(self, floor: float) -> "NativeSession":
        return NativeSession(self.library, self.info, floor)


def generate_source(data: bytes, source: str, lanes: int) -> str:
    # Imported here, since a start from the cache should not pay for ONNX and the compiler.
    from se_core.compiler.streaming import compile_streaming, library_source, read_model

    model, info = read_model(data, source)
    program = compile_streaming(model, lanes)
    print(f"Building the native engine for {info.name}; this happens once.", file=sys.stderr)
    return library_source(program, info.to_metadata())


class NativeSession:
    def __init__(self, library: Library, info: ModelInfo, floor: float) -> None:
        self.library, self.info = library, info
        self.memory = library.new_memory()
        self.memory[library.inputs[FLOOR]] = floor

        # Asking NumPy for an array's address takes longer than copying a hop. So single hops
        # pass through two arrays of our own, by a call whose arguments are prepared here.
        samples = np.zeros((info.hop, len(info.inputs)), np.float32)
        enhanced = output_for(samples, info)
        self.run_hop = partial(library.run, *run_arguments(self.memory, samples, enhanced, 1))
        self.hop_arrays: dict[tuple[int, ...], tuple[Samples, Samples]] = {}
        self.hop_arrays[samples.shape] = (samples, enhanced)
        if samples.size == enhanced.size == info.hop:
            self.hop_arrays[(info.hop,)] = (samples.ravel(), enhanced.ravel())

    def run(self, samples: Samples) -> Samples:
        arrays = self.hop_arrays.get(samples.shape)
        if arrays and samples.dtype is FLOAT32:
            arrays[0][...] = samples
            self.run_hop()
            return arrays[1].copy()
        enhanced = output_for(samples, self.info)
        samples = np.ascontiguousarray(samples)
        hops = len(samples) // self.info.hop
        self.library.run(*run_arguments(self.memory, samples, enhanced, hops))
        return enhanced
