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
from se_core.models.base import Received

SCOPES_KEY = "pkg.torch.onnx.name_scopes"  # the nested layers that a node came from


class OneHop(nn.Module):
    """A model with the inputs and outputs of a model file, its state flattened to a list."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model
        self.inputs = {
            model_file.SAMPLES: torch.zeros(model.framing.hop, len(model.inputs)),
            model_file.FLOOR: torch.zeros(1),
        }
        if model.receives:
            self.inputs[model_file.RECEIVED] = torch.zeros(model.receives.size)
            self.inputs[model_file.PRESENT] = torch.zeros(1)
        self.outputs = [model_file.ENHANCED] + [model_file.SENT] * bool(model.sends)
        # A dry run shows which layers remember something, and in what shapes.
        state = State()
        with torch.no_grad():
            self.enhance(state, *self.inputs.values())
        self.remembering = list(state.memories)
        self.silence = [torch.zeros(memory.shape) for memory in state.memories.values()]

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        inputs, memories = tensors[: len(self.inputs)], tensors[len(self.inputs) :]
        state = State(dict(zip(self.remembering, memories, strict=True)))
        outputs = self.enhance(state, *inputs)
        return *outputs, *(state.memories[layer] for layer in self.remembering)

    def enhance(self, state: State, samples: Tensor, floor: Tensor, *port: Tensor) -> list[Tensor]:
        """The file's outputs from its inputs, for any whole number of hops, one after another."""
        model = self.model
        # The comparison is false for NaN too, which would otherwise stay in the state for good.
        samples = torch.where(samples.abs() < model_file.LOUDEST_SAMPLE, samples, 0.0)
        if wait := model.wait_hops * model.framing.hop:
            samples = state.with_past(self, samples, wait, dim=0)[:-wait]
        noisy = model.framing.analyse(samples.T[None], state)
        estimate = model(noisy, state, _received(*port)) if port else model(noisy, state)
        limited = Spectrum(
            self._mix_back(estimate.spectrum.real, noisy.real, floor),
            self._mix_back(estimate.spectrum.imag, noisy.imag, floor),
        )
        enhanced = model.framing.synthesise(limited, state)[0].T
        return [enhanced, estimate.taps[model.sends.name].flatten()] if model.sends else [enhanced]

    def _mix_back(self, estimate: Tensor, noisy: Tensor, floor: Tensor) -> Tensor:
        references = torch.stack([noisy[:, channel] for channel in self.model.references], 1)
        return estimate + floor * (references - estimate)


def _received(values: Tensor, present: Tensor) -> Received:
    """A frame with NaN or infinity in it counts as absent, and other values are clipped."""
    values, present = values.reshape(1, len(present), -1), present.reshape(1, -1, 1)
    is_finite = (values.abs() < model_file.LOUDEST_SAMPLE).float().amin(-1, keepdim=True)
    present = (present > 0.5).float() * is_finite
    return Received(torch.where(present > 0.5, values.clamp(-1, 1), 0.0), present)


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
            (*one_hop.inputs.values(), *one_hop.silence),
            input_names=list(one_hop.inputs)
            + [f"{model_file.STATE_PREFIX}{index}" for index in states],
            output_names=one_hop.outputs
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
