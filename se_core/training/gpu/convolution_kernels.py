"""Triton kernels for convolutions with few channels. All tensors are contiguous.

A pointwise kernel takes (batch, channels, positions). A depthwise one links a small and a large
tensor, each (batch, channels, frames, bands). Its tap (row, column) joins the small one's place
(frame, band) to the large one's

    (frame + row - FRAME_PADDING,  band * STRIDE + column - BAND_PADDING)

A convolution reads the large tensor and writes the small one. Its transpose does the reverse, so
each is the other's gradient. For a weight's gradient, every program writes the sum over its own
block, and the caller adds those up.
"""

import triton
import triton.language as tl

from se_core.training.gpu.tiles import load


@triton.jit
def _block(places, BLOCK: tl.constexpr):
    """This program's clip or plane, and its (BLOCK,) places in that."""
    blocks = tl.cdiv(places, BLOCK)
    owner, block = tl.program_id(0) // blocks, tl.program_id(0) % blocks
    return owner.to(tl.int64), block * BLOCK + tl.arange(0, BLOCK)


@triton.jit
def _tile(tensor, positions, CHANNELS: tl.constexpr, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    """Pointers (WIDTH, BLOCK) to this program's positions in all channels, and which exist."""
    clip, position = _block(positions, BLOCK)
    channel = tl.arange(0, WIDTH)[:, None]
    pointers = tensor + (clip * CHANNELS + channel) * positions + position[None, :]
    return pointers, (channel < CHANNELS) & (position[None, :] < positions)


@triton.jit
def _matrix(tensor, ROWS: tl.constexpr, COLUMNS: tl.constexpr, WIDTH: tl.constexpr):
    """Pointers (WIDTH, WIDTH) to a matrix, and which exist."""
    row, column = tl.arange(0, WIDTH)[:, None], tl.arange(0, WIDTH)[None, :]
    return tensor + row * COLUMNS + column, (row < ROWS) & (column < COLUMNS)


@triton.jit
def pointwise(
    x,
    weight,
    y,
    positions,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """y = weight @ x. WIDTH is the larger count of channels, padded to a power of two."""
    weights, has_weight = _matrix(weight, OUTPUTS, INPUTS, WIDTH)
    inputs, has_input = _tile(x, positions, INPUTS, WIDTH, BLOCK)
    outputs, has_output = _tile(y, positions, OUTPUTS, WIDTH, BLOCK)
    tl.store(outputs, tl.dot(load(weights, has_weight), load(inputs, has_input)), has_output)


@triton.jit
def pointwise_weight_grad(
    x,
    y_grad,
    sums,
    positions,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """Fill in `sums`, (programs, OUTPUTS, INPUTS)."""
    inputs, has_input = _tile(x, positions, INPUTS, WIDTH, BLOCK)
    grads, has_grad = _tile(y_grad, positions, OUTPUTS, WIDTH, BLOCK)
    own, is_own = _matrix(sums + tl.program_id(0) * OUTPUTS * INPUTS, OUTPUTS, INPUTS, WIDTH)
    tl.store(own, tl.dot(load(grads, has_grad), tl.trans(load(inputs, has_input))), is_own)


@triton.jit
def _at(plane, frame, band, frames, bands, wanted):
    """The values at these places of a (frames, bands) plane, and 0 outside it."""
    inside = (frame >= 0) & (frame < frames) & (band >= 0) & (band < bands)
    return load(plane + frame * bands + band, inside & wanted)


@triton.jit
def depthwise(
    x,
    weight,
    y,
    CHANNELS: tl.constexpr,
    x_frames,
    X_BANDS: tl.constexpr,
    y_frames,
    Y_BANDS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    STRIDE: tl.constexpr,
    FRAME_PADDING: tl.constexpr,
    BAND_PADDING: tl.constexpr,
    TRANSPOSED: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """Fill in y, which is the large tensor if TRANSPOSED. `weight` is (CHANNELS, ROWS, COLUMNS)."""
    plane, place = _block(y_frames * Y_BANDS, BLOCK)
    frame, band, exists = place // Y_BANDS, place % Y_BANDS, place < y_frames * Y_BANDS
    x += plane * x_frames * X_BANDS
    weight += plane % CHANNELS * ROWS * COLUMNS
    total = tl.zeros((BLOCK,), tl.float32)
    for row in tl.static_range(ROWS):
        for column in tl.static_range(COLUMNS):
            if TRANSPOSED:
                # Of the large tensor's bands, a tap meets only one in STRIDE.
                spread = band - column + BAND_PADDING
                x_frame, x_band = frame - row + FRAME_PADDING, spread // STRIDE
                wanted = exists & (spread % STRIDE == 0)
            else:
                x_frame = frame + row - FRAME_PADDING
                x_band, wanted = band * STRIDE + column - BAND_PADDING, exists
            tap = tl.load(weight + row * COLUMNS + column)
            total += tap * _at(x, x_frame, x_band, x_frames, X_BANDS, wanted)
    tl.store(y + plane * y_frames * Y_BANDS + place, total, exists)


@triton.jit
def depthwise_weight_grad(
    large,
    small,
    sums,
    large_frames,
    LARGE_BANDS: tl.constexpr,
    small_frames,
    SMALL_BANDS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    STRIDE: tl.constexpr,
    FRAME_PADDING: tl.constexpr,
    BAND_PADDING: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """Fill in `sums`, (programs, ROWS, COLUMNS), from the input and the output's gradient."""
    plane, place = _block(small_frames * SMALL_BANDS, BLOCK)
    frame, band = place // SMALL_BANDS, place % SMALL_BANDS
    exists = place < small_frames * SMALL_BANDS
    own = load(small + plane * small_frames * SMALL_BANDS + place, exists)
    large += plane * large_frames * LARGE_BANDS
    sums += tl.program_id(0) * ROWS * COLUMNS
    for row in tl.static_range(ROWS):
        for column in tl.static_range(COLUMNS):
            large_frame = frame + row - FRAME_PADDING
            large_band = band * STRIDE + column - BAND_PADDING
            met = _at(large, large_frame, large_band, large_frames, LARGE_BANDS, exists)
            tl.store(sums + row * COLUMNS + column, tl.sum(own * met))
