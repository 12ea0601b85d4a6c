"""What the recurrence kernels and the convolution kernels have in common."""

import triton
import triton.language as tl

SMALLEST_SIDE = 16  # of a matrix that Triton multiplies


def padded(size: int) -> int:
    """The side of a tile that holds `size` rows or columns."""
    return max(int(triton.next_power_of_2(size)), SMALLEST_SIDE)


@triton.jit
def load(pointers, mask):
    return tl.load(pointers, mask, other=0).to(tl.float32)
