"""Causal building blocks that run on any number of frames.

Features are (batch, channels, frames, bands) everywhere. A layer with a memory takes a `State`.
"""

from se_core.layers.activations import APReLU, NormAPReLU
from se_core.layers.bands import BandMap, erb_triangles, with_neighbours
from se_core.layers.blocks import CPF, TRA, InterRNN, MBBlock
from se_core.layers.convolution import CausalDepthwiseConv, Delay, PointwiseConv
from se_core.layers.framing import Framing
from se_core.layers.recurrent import GRU, LSTM, GroupedGRU, GroupedLSTM, interleave
from se_core.layers.smoothing import Recursion
from se_core.layers.spectrum import Spectrum
from se_core.layers.state import State

__all__ = [
    "CPF",
    "GRU",
    "LSTM",
    "TRA",
    "APReLU",
    "BandMap",
    "CausalDepthwiseConv",
    "Delay",
    "Framing",
    "GroupedGRU",
    "GroupedLSTM",
    "InterRNN",
    "MBBlock",
    "NormAPReLU",
    "PointwiseConv",
    "Recursion",
    "Spectrum",
    "State",
    "erb_triangles",
    "interleave",
    "with_neighbours",
]
