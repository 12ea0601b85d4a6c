"""Build the layers' Triton kernels for a compute capability, such as 90, without running them.

Prints JSON with each build's name, constants and shared memory. It needs no GPU.
"""

import json
import sys
from unittest.mock import Mock

import torch
import triton
from triton.backends.compiler import GPUTarget

from se_core.layers import GRU, LSTM, CausalDepthwiseConv, PointwiseConv, State
from se_core.training.fused import fuse
from se_core.training.gpu import ON_GPU, smoothing

builds = []
launch = triton.JITFunction.run


def build(kernel, *arguments, warmup, **constants):
    built = launch(kernel, *arguments, warmup=True, **constants)
    builds.append({"kernel": kernel.__name__, "shared": built.metadata.shared, **constants})


driver = Mock()
driver.get_current_target.return_value = GPUTarget("cuda", int(sys.argv[1]), 32)
triton.runtime.driver.set_active(driver)
triton.JITFunction.run = build
torch.compiler.is_compiling = lambda: True

for layer, arguments in [
    (GRU(4, 38), [torch.zeros(32, 50, 4), State()]),
    (LSTM(4, 32), [torch.zeros(32, 50, 4), State()]),
    (LSTM(4, 64), [torch.zeros(32, 50, 4), State()]),
    (PointwiseConv(32, 6), [torch.zeros(2, 32, 50, 65)]),
    (CausalDepthwiseConv(6, (3, 5)), [torch.zeros(2, 6, 50, 65), State()]),
]:
    fuse(layer, ON_GPU)
    layer(*arguments).sum().backward()
smoothing.recur(torch.zeros(50, 1), torch.zeros(2, 50, 65), torch.zeros(2, 1, 65))
print(json.dumps(builds))
