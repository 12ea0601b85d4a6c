"""A model file small enough to predict by hand: a noise gate that remembers the recent level."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from se_core import Enhancer
from se_core.model_file import ModelInfo

THRESHOLD = 1e-4  # the power at which the gate is half open: -40 dBFS


def write_gate(path, hop=256, delay=256, inputs=1, references=(0,), threshold=THRESHOLD):
    def value(name, *shape):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

    def node(operator, arguments, result, **attributes):
        return helper.make_node(operator, arguments.split(), result.split(), **attributes)

    nodes = [
        node("Concat", "state_0 samples", "joined", axis=0),
        node("Split", "joined parts", "late next_state_0", axis=0),
        node("Gather", "late references", "chosen", axis=1),
        node("Mul", "late late", "squares"),
        node("ReduceMean", "squares", "power"),
        node("Add", "power state_1", "sum"),
        node("Mul", "sum half", "next_state_1"),
        node("Add", "next_state_1 threshold", "divisor"),
        node("Div", "threshold divisor", "shut"),
        node("Sub", "one floor", "depth"),
        node("Mul", "shut depth", "cut"),
        node("Sub", "one cut", "gain"),
        node("Mul", "chosen gain", "enhanced"),
    ]
    constants = {
        "parts": np.array([hop, delay]),
        "references": np.array(references),
        "half": np.float32(0.5),
        "one": np.float32(1),
        "threshold": np.float32(threshold),
    }
    graph = helper.make_graph(
        nodes,
        "gate",
        [
            value("samples", hop, inputs),
            value("floor", 1),
            value("state_0", delay, inputs),
            value("state_1", 1, 1),
        ],
        [
            value("enhanced", hop, len(references)),
            value("next_state_0", delay, inputs),
            value("next_state_1", 1, 1),
        ],
        [numpy_helper.from_array(np.asarray(array), name) for name, array in constants.items()],
    )
    info = ModelInfo(
        name="gate",
        id="0",
        rate=16000,
        hop=hop,
        delay=delay,
        latency=hop + delay,
        inputs=[f"in{index}" for index in range(inputs)],
        outputs=[f"out{index}" for index in references],
        references=list(references),
        parameters=0,
        macs_per_hop=0,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
    helper.set_model_props(model, info.to_metadata())
    onnx.save(model, path)
    return path


def load_gate(folder, limit_db=None, separate_channels=False, **shape):
    return Enhancer.load(
        write_gate(folder / "gate.onnx", **shape),
        engine="onnx",
        limit_db=limit_db,
        separate_channels=separate_channels,
    )
