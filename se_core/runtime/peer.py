"""Another project's streaming ONNX model, run for comparison.

Its first input and output carry one frame of the signal, and the others are caches in the same
order. That is how GTCRN and its relatives are published.
"""

from functools import partial
from pathlib import Path

import numpy as np

from se_core.errors import UserError
from se_core.runtime.build_cache import cached_library
from se_core.runtime.engine import Samples
from se_core.runtime.library import CCompiler, Instance
from se_core.runtime.onnx_engine import open_graph


class OnnxPeer:
    def __init__(self, path: Path) -> None:
        self.graph = open_graph(path)
        inputs, outputs = self.graph.get_inputs(), self.graph.get_outputs()
        fixed = all(
            value.type == "tensor(float)" and all(isinstance(n, int) for n in value.shape)
            for value in inputs
        )
        if not inputs or not fixed or len(inputs) < len(outputs):
            raise UserError(
                f"{path} takes {[(value.type, value.shape) for value in inputs]}. A peer takes "
                "a frame and its caches, as floats of fixed shapes. Use its streaming export."
            )
        self.signal = inputs[0]
        self.caches = [value.name for value in inputs[len(inputs) - len(outputs) + 1 :]]
        self.feeds = {value.name: np.zeros(value.shape, np.float32) for value in inputs}

    def run(self, frame: Samples) -> Samples:
        self.feeds[self.signal.name] = frame
        outputs: list[Samples] = self.graph.run(None, self.feeds)
        self.feeds.update(zip(self.caches, outputs[1:], strict=True))
        return outputs[0]


class CompiledPeer:
    """The same file through our compiler."""

    def __init__(self, path: Path) -> None:
        model, compiler = path.read_bytes(), CCompiler()
        generate = partial(generate_source, model, str(path), compiler.lanes)
        instance = Instance(cached_library(model, compiler, generate))
        self.step = instance.step
        self.frame = next(iter(instance.inputs.values()))
        self.result = next(iter(instance.outputs.values()))

    def run(self, frame: Samples) -> Samples:
        self.frame[:] = frame.ravel()
        self.step()
        return self.result.copy()


def generate_source(data: bytes, source: str, lanes: int) -> str:
    from se_core.compiler.streaming import compile_streaming, library_source, read_graph

    return library_source(compile_streaming(read_graph(data, source), lanes), metadata={})
