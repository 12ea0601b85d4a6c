"""Small ONNX graphs with random weights, run as generated C and on ONNX Runtime."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from se_core.compiler.program import compile_graph
from se_core.compiler.streaming import library_source
from se_core.runtime.library import CCompiler, Instance, Library


class Builder:
    """Collects nodes. Tensors are known by their names."""

    def __init__(self, seed, opset=18):
        self.random = np.random.default_rng(seed)
        self.opset = opset
        self.nodes, self.inputs, self.constants, self.outputs = [], [], [], []
        self.states = {}

    def integer(self, low, high):
        return int(self.random.integers(low, high + 1))

    def choice(self, *options):
        return options[self.integer(0, len(options) - 1)]

    def shape(self, rank=None):
        """Lengths on both sides of the vector widths, with up to a few hundred elements."""
        rank = rank or self.integer(1, 4)
        longest = [70, 20, 9, 5][rank - 1]
        return [self.integer(1, longest) for _ in range(rank)]

    def input(self, shape):
        name = f"input_{len(self.inputs)}"
        self.inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return name

    def constant(self, values):
        values = np.asarray(values)
        values = values.astype(np.float32) if values.dtype.kind == "f" else values
        self.constants.append(numpy_helper.from_array(values, f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape):
        return self.constant(self.random.normal(0, 0.5, shape))

    def node(self, operator, *inputs, outputs=1, **attributes):
        """Inputs that are not names become constants."""
        inputs = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        names = [f"{operator}_{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(operator, inputs, names, **attributes))
        return names if outputs > 1 else names[0]

    def output(self, names):
        for name in names if isinstance(names, list) else [names]:
            self.outputs.append(self.node("Identity", name))

    def feed_back(self, state, update):
        self.output(update)
        self.states[state] = self.outputs[-1]

    def model(self):
        outputs = [helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in self.outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", self.opset)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
        return onnx.shape_inference.infer_shapes(model, data_prop=True)


def compile_instance(model, states, lanes, optimisation="-O0"):
    """Without optimisation by default: the C is under test here, not the C compiler."""
    compiler = CCompiler()
    compiler.command.append(optimisation)
    source = library_source(compile_graph(model, states, lanes), {})
    with tempfile.TemporaryDirectory() as folder:
        return Instance(Library(compiler.build(source, Path(folder))))


def reference_session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def assert_matches_onnx_runtime(builder, lanes, steps=2, optimisation="-O0"):
    model = builder.model()
    reference = reference_session(model)
    instance = compile_instance(model, builder.states, lanes, optimisation)
    feeds = {x.name: np.zeros(x.shape, np.float32) for x in reference.get_inputs()}
    for step in range(steps):
        for name, values in instance.inputs.items():
            values[:] = builder.random.standard_normal(len(values))
            feeds[name] = values.reshape(feeds[name].shape).copy()
        instance.step()
        expected = dict(zip(builder.outputs, reference.run(None, feeds), strict=True))
        for name, values in instance.outputs.items():
            peak = np.abs(expected[name]).max(initial=1.0)
            assert np.isfinite(peak)
            np.testing.assert_allclose(
                values, expected[name].ravel(), rtol=0, atol=2e-5 * peak, err_msg=f"{name}, {step=}"
            )
        feeds.update({state: expected[update] for state, update in builder.states.items()})
