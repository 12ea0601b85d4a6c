"""The engine that runs a model file on ONNX Runtime. It needs no C compiler."""

from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as failures

from se_core.compiler.signature import check_signature
from se_core.errors import UserError
from se_core.model_file import FLOOR, SAMPLES, ModelInfo
from se_core.runtime.engine import Samples, output_for

LOAD_FAILURES = (
    failures.Fail,
    failures.InvalidArgument,
    failures.InvalidGraph,
    failures.InvalidProtobuf,
    failures.NotImplemented,
)


def open_graph(path: Path) -> onnxruntime.InferenceSession:
    """Load any ONNX file for one thread: these graphs are too small to gain from more."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    try:
        return onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
    except LOAD_FAILURES as error:
        raise UserError(
            f"{path} is not a readable ONNX file ({' '.join(str(error).split())}). "
            "Use the model.onnx of an experiment, or a name from `se models`."
        ) from error


class OnnxEngine:
    name = "onnx"

    def __init__(self, path: Path) -> None:
        self.graph = open_graph(path)
        metadata = self.graph.get_modelmeta().custom_metadata_map
        self.info = ModelInfo.from_metadata(metadata, str(path))
        inputs, outputs = (
            [(value.name, value.shape) for value in values]
            for values in (self.graph.get_inputs(), self.graph.get_outputs())
        )
        check_signature(self.info, inputs, outputs, str(path))

    def start(self, floor: float) -> "OnnxSession":
        return OnnxSession(self, floor)


class OnnxSession:
    def __init__(self, engine: OnnxEngine, floor: float) -> None:
        self.graph = engine.graph
        self.info = engine.info
        states = self.graph.get_inputs()[2:]
        self.state_names = [state.name for state in states]
        self.feeds = {state.name: np.zeros(state.shape, np.float32) for state in states}
        self.feeds[FLOOR] = np.array([floor], np.float32)

    def run(self, samples: Samples) -> Samples:
        hop = self.info.hop
        enhanced = output_for(samples, self.info)
        for start in range(0, len(samples), hop):
            self.feeds[SAMPLES] = samples[start : start + hop].reshape(hop, -1)
            output, *state = self.graph.run(None, self.feeds)
            self.feeds.update(zip(self.state_names, state, strict=True))
            enhanced[start : start + hop].flat[:] = output
        return enhanced
