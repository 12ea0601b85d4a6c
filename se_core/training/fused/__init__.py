"""Faster kernels for training tiny models on the CPU, with the same results to rounding.

PyTorch's kernels are built for many channels. With six, they spend their time on launches and on
half-empty vectors. These keep the batch as the last axis in memory, so every loop is long.
"""

from torch import nn

from se_core.layers import GRU, CausalDepthwiseConv, NormAPReLU, PointwiseConv
from se_core.layers.quantised import QuantisedGRU
from se_core.training.fused.convolution import FusedDepthwiseConv, FusedPointwiseConv
from se_core.training.fused.gru import FusedGRU, FusedQuantisedGRU
from se_core.training.fused.norm import FusedBatchNorm, FusedNormAPReLU

FUSED: dict[type[nn.Module], type[nn.Module]] = {
    GRU: FusedGRU,
    QuantisedGRU: FusedQuantisedGRU,
    CausalDepthwiseConv: FusedDepthwiseConv,
    PointwiseConv: FusedPointwiseConv,
    NormAPReLU: FusedNormAPReLU,
    nn.BatchNorm2d: FusedBatchNorm,
}


def fuse(model: nn.Module, faster: dict[type[nn.Module], type[nn.Module]] = FUSED) -> None:
    """Give each layer that has one its faster subclass. Weights and their names stay the same."""
    stock = {fused: original for original, fused in FUSED.items()}
    for layer in model.modules():
        original = stock.get(type(layer), type(layer))
        layer.__class__ = faster.get(original, original)
