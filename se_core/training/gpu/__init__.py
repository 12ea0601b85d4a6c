"""Faster layers for training tiny models on an NVIDIA GPU, with the same results to rounding.

Import this only where there is one: it needs Triton, which comes with PyTorch's CUDA builds.
"""

from torch import nn

from se_core.layers import GRU, LSTM, GroupedGRU, GroupedLSTM, PointwiseConv
from se_core.layers.quantised import QuantisedGRU, QuantisedLSTM
from se_core.training.gpu import convolution, recurrent, smoothing

__all__ = ["ON_GPU", "smoothing"]

ON_GPU: dict[type[nn.Module], type[nn.Module]] = {
    GRU: recurrent.GpuGRU,
    LSTM: recurrent.GpuLSTM,
    QuantisedGRU: recurrent.GpuQuantisedGRU,
    QuantisedLSTM: recurrent.GpuQuantisedLSTM,
    GroupedGRU: recurrent.GpuGrouped,
    GroupedLSTM: recurrent.GpuGrouped,
    PointwiseConv: convolution.GpuPointwiseConv,
    nn.Conv1d: convolution.GpuConv1d,
    nn.Conv2d: convolution.GpuConv2d,
    nn.ConvTranspose2d: convolution.GpuConvTranspose2d,
}
