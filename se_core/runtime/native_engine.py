"""The engine that runs a model file as generated C."""

import sys
from functools import partial
from pathlib import Path

import numpy as np

from se_core.model_file import ENHANCED, FLOOR, PRESENT, RECEIVED, SAMPLES, SENT, ModelInfo
from se_core.runtime.build_cache import cached_library
from se_core.runtime.engine import Arrivals, Samples, output_for, sent_for
from se_core.runtime.library import CCompiler, Instance, Library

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
    from se_core.compiler.streaming import check_tiny, compile_streaming, library_source, read_model

    model, info = read_model(data, source)
    check_tiny(info)
    program = compile_streaming(model, lanes)
    print(f"Building the native engine for {info.name}; this happens once.", file=sys.stderr)
    return library_source(program, info.to_metadata())


class NativeSession:
    def __init__(self, library: Library, info: ModelInfo, floor: float) -> None:
        self.info, self.instance = info, Instance(library)
        self.instance.inputs[FLOOR][:] = floor
        self.step = self.instance.step

        # Asking NumPy for an array's address takes longer than copying a hop. So a single hop is
        # copied in and out, through views of the memory that have the shape it comes in.
        samples, enhanced = self.instance.inputs[SAMPLES], self.instance.outputs[ENHANCED]
        views: list[tuple[Samples, Samples]]
        views = [(samples.reshape(info.hop, -1), enhanced.reshape(info.hop, -1))]
        if len(info.inputs) == len(info.outputs) == 1:
            views.append((samples, enhanced))
        self.views = {pair[0].shape: pair for pair in views}

    def run(self, samples: Samples) -> Samples:
        views = self.views.get(samples.shape)
        if views and samples.dtype is FLOAT32:
            views[0][...] = samples
            self.step()
            return views[1].copy()
        return self.exchange(samples, None)[0]

    def exchange(self, samples: Samples, arrivals: Arrivals | None) -> tuple[Samples, Samples]:
        hops, inputs = len(samples) // self.info.hop, self.instance.inputs
        enhanced, sent = output_for(samples, self.info), sent_for(hops, arrivals, self.info)
        given = {SAMPLES: samples}
        if arrivals is not None:
            given[RECEIVED], given[PRESENT] = arrivals
        results = {ENHANCED: enhanced, SENT: sent}
        if hops == 1:
            for name, values in given.items():
                inputs[name][...] = values.ravel()
            self.step()
            for name, values in self.instance.outputs.items():
                results[name].ravel()[...] = values
        else:
            given = {name: np.ascontiguousarray(x, np.float32) for name, x in given.items()}
            self.instance.run(given | results, hops)
        if arrivals is not None:
            inputs[PRESENT][0] = 0
        return enhanced, sent
