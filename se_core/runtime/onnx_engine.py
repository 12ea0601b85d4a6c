"""The engine that runs a model file on ONNX Runtime. It needs no C compiler."""

from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as failures

from se_core.compiler.signature import check_signature
from se_core.errors import UserError
from se_core.model_file import FLOOR, PRESENT, RECEIVED, SAMPLES, ModelInfo
from se_core.runtime.engine import Arrivals, Samples, output_for, sent_for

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
        inputs = self.graph.get_inputs()
        self.state_names = [value.name for value in inputs[4 if self.info.receives else 2 :]]
        self.feeds = {value.name: np.zeros(value.shape, np.float32) for value in inputs}
        self.feeds[FLOOR][:] = floor

    def run(self, samples: Samples) -> Samples:
        return self.exchange(samples, None)[0]

    def exchange(self, samples: Samples, arrivals: Arrivals | None) -> tuple[Samples, Samples]:
        hop, feeds = self.info.hop, self.feeds
        enhanced = output_for(samples, self.info)
        sent = sent_for(len(samples) // hop, arrivals, self.info)
        for index, start in enumerate(range(0, len(samples), hop)):
            feeds[SAMPLES] = samples[start : start + hop].reshape(hop, -1)
            if arrivals is not None:
                feeds[RECEIVED][:] = arrivals.values[index]
                feeds[PRESENT][:] = arrivals.present[index]
            output, *state = self.graph.run(None, feeds)
            enhanced[start : start + hop].flat[:] = output
            if sent.size:
                sent[index] = state.pop(0)
            feeds.update(zip(self.state_names, state, strict=True))
        if arrivals is not None:
            feeds[PRESENT][:] = 0
        return enhanced, sent
