"""Operators in combination, where fusion, layout, the reuse of memory and state come into play."""

import math

import numpy as np
import pytest

from tests.compiler.graphs import Builder, assert_matches_onnx_runtime

# Each link takes a tensor and its shape, (1, channels, bands), and returns the same for its result.


def activation(b, x, shape):
    return b.node(b.choice("Tanh", "Sigmoid", "Relu", "Elu", "Abs"), x), shape


def scale(b, x, shape):
    weights = b.weights(*[b.choice(n, 1) for n in shape])
    return b.node(b.choice("Add", "Mul", "Max"), x, weights), shape


def transpose(b, x, shape):
    return b.node("Transpose", x, perm=[0, 2, 1]), [1, shape[2], shape[1]]


def reshape(b, x, shape):
    size = math.prod(shape)
    rows = b.choice(*(n for n in range(1, 13) if size % n == 0))
    return b.node("Reshape", x, [1, rows, -1]), [1, rows, size // rows]


def every_other(b, x, shape):
    return b.node("Slice", x, [-1], [-1000], [2], [-2]), [1, shape[1], (shape[2] + 1) // 2]


def pad(b, x, shape):
    return b.node("Pad", x, [0, 1, 2, 0, 0, 1], b.choice(0.0, 1.0)), [1, shape[1] + 1, shape[2] + 3]


def concat(b, x, shape):
    return b.node("Concat", x, b.node("Tanh", x), axis=2), [1, shape[1], 2 * shape[2]]


def residual(b, x, shape):
    return b.node("Add", x, b.node("Conv", x, b.weights(shape[1], shape[1], 1))), shape


def conv(b, x, shape):
    channels, stride = b.integer(1, 12), b.integer(1, 2)
    y = b.node("Conv", x, b.weights(channels, shape[1], 3), pads=[1, 1], strides=[stride])
    return y, [1, channels, math.ceil(shape[2] / stride)]


def upsample(b, x, shape):
    weights = b.weights(shape[1], 1, 3)
    y = b.node("ConvTranspose", x, weights, group=shape[1], pads=[1, 1], strides=[2])
    return y, [1, shape[1], 2 * shape[2] - 1]


def matmul(b, x, shape):
    width = b.integer(1, 20)
    return b.node("MatMul", x, b.weights(shape[2], width)), [1, shape[1], width]


def centre(b, x, shape):
    return b.node("Sub", x, b.node("ReduceMean", x, b.choice([1], [2], [1, 2]))), shape


def smooth(b, x, shape):
    state = b.input(shape)
    y = b.node("Add", x, b.node("Mul", state, 0.5))
    b.feed_back(state, y)
    return y, shape


def smooth_and_look_back(b, x, shape):
    """The state is read in another place, or later, so its update must not overwrite it."""
    state = b.input(shape)
    mirrored = b.node("Slice", state, [-1], [-1000], [2], [-1])
    y = b.node("Add", x, b.node("Mul", b.choice(state, mirrored), 0.5))
    b.feed_back(state, y)
    return b.choice(y, b.node("Sub", y, state)), shape


def history(b, x, shape):
    state = b.input([b.integer(1, 3), *shape[1:]])
    frames = b.node("Concat", state, x, axis=0)
    b.feed_back(state, b.node("Slice", frames, [1], [1000], [0]))
    return b.node("Sub", x, b.node("Slice", frames, [0], [1], [0])), shape


def gru(b, x, shape):
    units = b.integer(1, 9)
    state = b.input([1, shape[1], units])
    weights = b.weights(1, 3 * units, shape[2]), b.weights(1, 3 * units, units)
    _, y = b.node("GRU", b.node("Tanh", x), *weights, "", "", state, hidden_size=units, outputs=2)
    b.feed_back(state, y)
    return y, [1, shape[1], units]


LINKS = [activation, scale, transpose, reshape, every_other, pad, concat, residual, conv]
LINKS += [upsample, matmul, centre, smooth, smooth_and_look_back, history, gru]


def random_chain(seed):
    b = Builder(seed)
    shape = [1, b.integer(1, 10), b.integer(1, 20)]
    x = b.input(shape)
    for _ in range(b.integer(2, 8)):
        x, shape = b.choice(*LINKS)(b, x, shape)
        if b.integer(0, 5) == 0:
            b.output(x)
    b.output(x)
    return b


@pytest.mark.parametrize("seed", range(36))
def test_random_chain(seed):
    assert_matches_onnx_runtime(random_chain(seed), lanes=[1, 4, 8][seed % 3], steps=6)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 220))
def test_random_chain_optimised(seed):
    lanes = [1, 4, 8][seed % 3]
    assert_matches_onnx_runtime(random_chain(seed), lanes, steps=6, optimisation="-O2")


@pytest.mark.parametrize("lanes", [1, 8])
def test_states_that_swap_stand_still_or_are_set_to_a_constant(lanes):
    b = Builder(0)
    x, left, right, unchanged, started, earlier_input, cleared = (b.input([11]) for _ in range(7))
    b.feed_back(left, right)
    b.feed_back(right, b.node("Add", left, x))
    b.feed_back(unchanged, unchanged)
    b.feed_back(started, np.arange(11.0))
    b.feed_back(earlier_input, x)
    b.feed_back(cleared, np.zeros(11))
    b.output(b.node("Concat", left, right, unchanged, started, earlier_input, cleared, axis=0))
    assert_matches_onnx_runtime(b, lanes, steps=6)


@pytest.mark.parametrize("seed", range(9))
def test_a_state_lasts_until_its_last_reader(seed):
    b, shape = Builder(seed), [1, 3, 40]
    x = b.input(shape)
    for link in (smooth_and_look_back, smooth, smooth_and_look_back):
        x, _ = link(b, x, shape)
    b.output(x)
    assert_matches_onnx_runtime(b, lanes=[1, 4, 8][seed % 3], steps=4)


def test_a_chain_deeper_than_pythons_stack():
    b = Builder(0)
    x = b.input([5])
    for _ in range(600):
        x = b.node("Neg", x)
    b.output(x)
    assert_matches_onnx_runtime(b, lanes=4)
