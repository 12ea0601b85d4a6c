"""Triton kernels that run a recurrence over all frames in one launch.

For a GRU or an LSTM, a program takes `ROWS` sequences of one group, from silence, and keeps their
state and the group's weights on the chip.
Tensors are contiguous. Frames come before sequences, so that a step reads one stretch of memory:

    direct            (groups, frames, sequences, gates * size), the input's part of every sum
    weight, bias      (groups, gates * size, size) and (groups, gates * size), the recurrent part
    outputs, cells    (groups, frames, sequences, size)

Going backwards, the gates are computed again, which costs less than storing them.
"""

import triton
import triton.language as tl

from se_core.training.gpu.tiles import SMALLEST_SIDE, load

ROWS = tl.constexpr(SMALLEST_SIDE)


@triton.jit
def _tanh(x):
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit
def _place(sequences, frames, SIZE: tl.constexpr, WIDTH: tl.constexpr):
    """This program's first frames (ROWS, 1) and units (1, WIDTH), and which of those exist."""
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    unit = tl.arange(0, WIDTH)[None, :]
    first = tl.program_id(1).to(tl.int64) * frames * sequences + row
    return first, unit, (row < sequences) & (unit < SIZE)


@triton.jit
def _gate(weight, bias, gate, GATES: tl.constexpr, SIZE: tl.constexpr, WIDTH: tl.constexpr):
    """One gate's matrix (from, to) and bias (1, to), padded with zeros."""
    source, unit = tl.arange(0, WIDTH)[:, None], tl.arange(0, WIDTH)[None, :]
    row = (tl.program_id(1) * GATES + gate) * SIZE + unit
    matrix = tl.load(weight + row * SIZE + source, (source < SIZE) & (unit < SIZE), other=0)
    return matrix, load(bias + row, unit < SIZE)


@triton.jit
def _as_seen(output, like, STEP: tl.constexpr):
    """The output as the next frame's products take it: rounded, in a quantised layer."""
    if STEP > 0:
        output = tl.floor(output / STEP + 0.5) * STEP
    return output.to(like.dtype)


@triton.jit
def _back_through(grad, gate):
    matrix, _ = gate
    return tl.dot(grad.to(matrix.dtype), tl.trans(matrix))


@triton.jit
def _gru_gates(direct, seen, gates, mask, SIZE: tl.constexpr):
    for_reset, for_update, for_candidate = gates
    reset = load(direct, mask) + tl.dot(seen, for_reset[0]) + for_reset[1]
    update = load(direct + SIZE, mask) + tl.dot(seen, for_update[0]) + for_update[1]
    recurrent = tl.dot(seen, for_candidate[0]) + for_candidate[1]
    reset, update = tl.sigmoid(reset), tl.sigmoid(update)
    candidate = _tanh(load(direct + 2 * SIZE, mask) + reset * recurrent)
    return reset, update, candidate, recurrent


@triton.jit
def _lstm_gates(direct, seen, gates, mask, SIZE: tl.constexpr):
    for_admit, for_keep, for_candidate, for_show = gates
    admit = load(direct, mask) + tl.dot(seen, for_admit[0]) + for_admit[1]
    keep = load(direct + SIZE, mask) + tl.dot(seen, for_keep[0]) + for_keep[1]
    candidate = load(direct + 2 * SIZE, mask) + tl.dot(seen, for_candidate[0]) + for_candidate[1]
    show = load(direct + 3 * SIZE, mask) + tl.dot(seen, for_show[0]) + for_show[1]
    return tl.sigmoid(admit), tl.sigmoid(keep), _tanh(candidate), tl.sigmoid(show)


@triton.jit
def _gates(weight, bias, GATES: tl.constexpr, SIZE: tl.constexpr, WIDTH: tl.constexpr):
    gates = (
        _gate(weight, bias, 0, GATES, SIZE, WIDTH),
        _gate(weight, bias, 1, GATES, SIZE, WIDTH),
        _gate(weight, bias, 2, GATES, SIZE, WIDTH),
    )
    if GATES == 4:
        gates = gates + (_gate(weight, bias, 3, GATES, SIZE, WIDTH),)  # noqa: RUF005
    return gates


@triton.jit
def forward(
    direct,
    weight,
    bias,
    outputs,
    cells,
    sequences,
    frames,
    GATES: tl.constexpr,
    SIZE: tl.constexpr,
    WIDTH: tl.constexpr,
    STEP: tl.constexpr,
):
    """Fill in `outputs`, and with four gates `cells`. WIDTH is SIZE padded to a power of two."""
    first, unit, mask = _place(sequences, frames, SIZE, WIDTH)
    gates = _gates(weight, bias, GATES, SIZE, WIDTH)
    output = tl.zeros((ROWS, WIDTH), tl.float32)
    cell = tl.zeros((ROWS, WIDTH), tl.float32)
    for t in tl.range(frames, num_stages=3):
        frame = first + t * sequences
        sums = direct + frame * GATES * SIZE + unit
        seen = _as_seen(output, gates[0][0], STEP)
        if GATES == 3:
            _, update, candidate, _ = _gru_gates(sums, seen, gates, mask, SIZE)
            output = candidate + update * (output - candidate)
        else:
            admit, keep, candidate, show = _lstm_gates(sums, seen, gates, mask, SIZE)
            cell = keep * cell + admit * candidate
            output = show * _tanh(cell)
            tl.store(cells + frame * SIZE + unit, cell, mask)
        tl.store(outputs + frame * SIZE + unit, output, mask)


@triton.jit
def backward(
    direct,
    weight,
    bias,
    outputs,
    cells,
    outputs_grad,
    direct_grad,
    recurrent_grad,
    all_seen,
    sequences,
    frames,
    GATES: tl.constexpr,
    SIZE: tl.constexpr,
    WIDTH: tl.constexpr,
    STEP: tl.constexpr,
):
    """Fill in the gradients of both parts of the sums, and what the recurrent products saw."""
    first, unit, mask = _place(sequences, frames, SIZE, WIDTH)
    gates = _gates(weight, bias, GATES, SIZE, WIDTH)
    grad = tl.zeros((ROWS, WIDTH), tl.float32)
    cell_grad = tl.zeros((ROWS, WIDTH), tl.float32)
    for countdown in tl.range(frames, num_stages=3):
        t = frames - 1 - countdown
        frame = first + t * sequences
        at, at_sums = frame * SIZE + unit, frame * GATES * SIZE + unit
        at_before = at - sequences * SIZE
        before = load(outputs + at_before, mask & (t > 0))
        seen = _as_seen(before, gates[0][0], STEP)
        tl.store(all_seen + at, seen, mask)
        grad += load(outputs_grad + at, mask)

        if GATES == 3:
            reset, update, candidate, recurrent = _gru_gates(
                direct + at_sums, seen, gates, mask, SIZE
            )
            candidate_grad = grad * (1 - update) * (1 - candidate * candidate)
            reset_grad = candidate_grad * recurrent * reset * (1 - reset)
            update_grad = grad * (before - candidate) * update * (1 - update)
            of_direct = (reset_grad, update_grad, candidate_grad)
            of_recurrent = (reset_grad, update_grad, candidate_grad * reset)
            grad *= update
        else:
            admit, keep, candidate, show = _lstm_gates(direct + at_sums, seen, gates, mask, SIZE)
            cell_before = load(cells + at_before, mask & (t > 0))
            squashed = _tanh(keep * cell_before + admit * candidate)
            cell_grad += grad * show * (1 - squashed * squashed)
            of_direct = (
                cell_grad * candidate * admit * (1 - admit),
                cell_grad * cell_before * keep * (1 - keep),
                cell_grad * admit * (1 - candidate * candidate),
                grad * squashed * show * (1 - show),
            )
            of_recurrent = of_direct
            cell_grad *= keep
            grad = tl.zeros_like(grad)

        for gate in tl.static_range(GATES):
            tl.store(direct_grad + at_sums + gate * SIZE, of_direct[gate], mask)
            tl.store(recurrent_grad + at_sums + gate * SIZE, of_recurrent[gate], mask)
            grad += _back_through(of_recurrent[gate], gates[gate])


@triton.jit
def scan(
    keep,
    keep_rows,
    new,
    before,
    result,
    lanes,
    frames,
    bins,
    keep_bins,
    BACKWARDS: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """The first-order recursion on (rows, frames, bins). A lane is one bin of one row."""
    lane = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = lane < lanes
    row, column = (lane // bins).to(tl.int64), lane % bins
    keep += tl.load(keep_rows + row, mask, other=0) * frames * keep_bins + column % keep_bins
    start = row * frames * bins + column
    y = load(before + lane, mask)
    for step in tl.range(frames, num_stages=8):
        t = frames - 1 - step if BACKWARDS else step
        factor, term = load(keep + t * keep_bins, mask), load(new + start + t * bins, mask)
        y = y + term if BACKWARDS else factor * y + term
        tl.store(result + start + t * bins, y, mask)
        if BACKWARDS:
            y *= factor
