"""Trace a model into the ONNX graph for one hop."""

import ast
import logging
import warnings

import onnx
import onnx_ir as ir
import onnx_ir.passes.common as passes
import torch
from onnxscript import optimizer, rewriter
from onnxscript.rewriter.rules import common as rules
from torch import Tensor, nn

from se_core import model_file
from se_core.export.integers import OPSET, with_integer_nodes
from se_core.layers import Spectrum, State
from se_core.models import Model

SCOPES_KEY = "pkg.torch.onnx.name_scopes"  # the nested layers that a node came from


class OneHop(nn.Module):
    """A model with the inputs and outputs of a model file, its state flattened to a list."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model
        self.samples = torch.zeros(model.framing.hop, len(model.inputs))
        self.floor = torch.zeros(1)
        # A dry run shows which layers remember something, and in what shapes.
        state = State()
        with torch.no_grad():
            self.enhance(self.samples, self.floor, state)
        self.remembering = list(state.memories)
        self.silence = [torch.zeros(memory.shape) for memory in state.memories.values()]

    def forward(self, samples: Tensor, floor: Tensor, *memories: Tensor) -> tuple[Tensor, ...]:
        state = State(dict(zip(self.remembering, memories, strict=True)))
        enhanced = self.enhance(samples, floor, state)
        return enhanced, *(state.memories[layer] for layer in self.remembering)

    def enhance(self, samples: Tensor, floor: Tensor, state: State) -> Tensor:
        """(samples, inputs) to (samples, outputs), for any whole number of hops."""
        # The comparison is false for NaN too, which would otherwise stay in the state for good.
        samples = torch.where(samples.abs() < model_file.LOUDEST_SAMPLE, samples, 0.0)
        noisy = self.model.framing.analyse(samples.T[None], state)
        estimate = self.model(noisy, state).spectrum
        limited = Spectrum(
            self._mix_back(estimate.real, noisy.real, floor),
            self._mix_back(estimate.imag, noisy.imag, floor),
        )
        return self.model.framing.synthesise(limited, state)[0].T

    def _mix_back(self, estimate: Tensor, noisy: Tensor, floor: Tensor) -> Tensor:
        references = torch.stack([noisy[:, channel] for channel in self.model.references], 1)
        return estimate + floor * (references - estimate)


def trace(model: Model) -> onnx.ModelProto:
    """The graph of a model in evaluation mode. Each node is named after its layer."""
    one_hop = OneHop(with_integer_nodes(model)).eval()
    states = range(len(one_hop.silence))
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists torchvision's operators
    with warnings.catch_warnings():
        # torch's own recurrent layers set this off, by caching their weights.
        warnings.filterwarnings("ignore", r"The tensor attributes? .*_flat_weights")
        program = torch.onnx.export(
            one_hop,
            (one_hop.samples, one_hop.floor, *one_hop.silence),
            input_names=[model_file.SAMPLES, model_file.FLOOR]
            + [f"{model_file.STATE_PREFIX}{index}" for index in states],
            output_names=[model_file.ENHANCED]
            + [f"{model_file.NEXT_STATE_PREFIX}{index}" for index in states],
            opset_version=OPSET,
            dynamo=True,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    _simplify(program.model)
    graph: onnx.ModelProto = program.model_proto
    del graph.graph.value_info[:]  # shapes that any runtime infers; a tenth of the file
    return graph


def _simplify(model: ir.Model) -> None:
    """The exporter's own optimiser takes x + 1e-12 for x, which turns silence into NaN."""
    passes.InlinePass()(model)
    optimizer.fold_constants(model, onnx_shape_inference=True)
    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    passes.RemoveUnusedNodesPass()(model)
    fold_norms = [
        rules.fuse_batchnorm_into_conv_rule,
        rules.fuse_batchnorm_into_conv_transpose_rule,
    ]
    rewriter.rewrite(model, fold_norms)
    passes.DeduplicateInitializersPass()(model)
    passes.CommonSubexpressionEliminationPass()(model)
    passes.OutputFixPass()(model)

    for number, node in enumerate(model.graph):
        # The innermost scope is the operator, and the one before it the layer.
        scopes = ["", "", *ast.literal_eval(node.metadata_props.get(SCOPES_KEY, "[]"))]
        layer = scopes[-2].removeprefix("model.") or "model"
        node.name = f"{layer}/{node.op_type}_{number}"
    # The rest of the exporter's notes hold the paths of the machine that ran it.
    passes.ClearMetadataAndDocStringPass()(model)
    for value in [*model.graph.inputs, *model.graph.initializers.values()]:
        value.metadata_props.clear()
    passes.NameFixPass()(model)
