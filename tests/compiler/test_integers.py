"""Quantised products: against ONNX Runtime, against exact sums, and how they are stored."""

import numpy as np
import pytest

from se_core.compiler.program import compile_graph
from tests.compiler.cases import CASES
from tests.compiler.graphs import Builder, assert_matches_onnx_runtime, compile_instance

LANES = [1, 4, 8]
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 8))]


def round_trip(b, x, step, zero_point):
    codes = b.node("QuantizeLinear", x, step, zero_point)
    return b.node("DequantizeLinear", codes, step, zero_point)


def randomly_rounded(b, x, dtype=None):
    """The range is about 4 wide, so some inputs saturate."""
    dtype = dtype or b.choice(np.uint8, np.uint8, np.int8, np.uint16, np.int16)
    limits = np.iinfo(dtype)
    step = b.random.uniform(3, 5) / (limits.max - limits.min)
    return round_trip(b, x, step, dtype(b.integer(limits.min, limits.max)))


def byte_weights(b, shape, output_axis):
    """With one step, or one for each output. The largest code need not be 127."""
    largest = b.choice(128, 127, 40)
    codes = b.random.integers(-largest, min(largest, 127), shape, np.int8, endpoint=True)
    steps = b.random.uniform(0.002, 0.008, b.choice((), shape[output_axis]))
    return b.node("DequantizeLinear", codes, steps, axis=output_axis)


def dense(b, rounded):
    terms, outputs = b.choice(b.integer(1, 15), b.integer(16, 150)), b.integer(1, 40)
    x = rounded(b, b.input([b.choice(1, b.integer(2, 20)), terms]))
    weights = byte_weights(b, (outputs, terms), 0)
    if b.integer(0, 1):
        return b.node("Gemm", x, weights, b.weights(outputs), transB=1)
    return b.node("MatMul", x, b.node("Transpose", weights))


def weights_first(b, rounded):
    terms = b.integer(2, 70)
    x = rounded(b, b.input([terms, b.integer(1, 20)]))
    return b.node("MatMul", byte_weights(b, (b.integer(1, 20), terms), 0), x)


def conv(b, rounded, operator="Conv"):
    groups, inputs, outputs = b.choice((1, 6, 5), (1, 3, 9), (6, 1, 1), (2, 3, 4))
    kernel = [b.integer(1, 3), b.choice(1, 3, 5)]
    x = rounded(b, b.input([1, groups * inputs, 3, b.integer(5, 20)]))
    if operator == "Conv":
        weights = byte_weights(b, (groups * outputs, inputs, *kernel), 0)
    else:
        weights = byte_weights(b, (groups * inputs, outputs, *kernel), 1)
    options = {"group": groups, "pads": [0, kernel[1] // 2] * 2, "strides": [1, b.integer(1, 2)]}
    return b.node(operator, x, weights, b.weights(groups * outputs), **options)


def conv_transpose(b, rounded):
    return conv(b, rounded, "ConvTranspose")


def conv_over_time(b, rounded, frames=3):
    channels, bands = b.integer(1, 7), b.integer(1, 20)
    state = b.input([1, channels, frames - 1, bands])
    joined = b.node("Concat", state, b.node("Neg", b.input([1, channels, 1, bands])), axis=2)
    b.feed_back(state, b.node("Slice", joined, [1], [frames], [2]))
    weights = byte_weights(b, (channels, 1, frames, 3), 0)
    return b.node("Conv", rounded(b, joined), weights, group=channels, pads=[0, 1, 0, 1])


PRODUCTS = [dense, dense, weights_first, conv, conv_transpose, conv_over_time]


def random_products(rounded, *seed):
    b = Builder(seed, opset=21)
    for product in PRODUCTS:
        b.output(product(b, rounded))
    return b


def compiled(b, lanes=1):
    return compile_graph(b.model(), b.states, lanes)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("lanes", LANES)
def test_quantised_products_run_in_integers(lanes, seed):
    b = random_products(randomly_rounded, lanes, seed)
    products = compiled(b, lanes).products
    assert products.in_integers > 0 == products.floats_by_bytes == products.in_floats
    assert_matches_onnx_runtime(b, lanes, steps=5, optimisation="-O2" if seed % 2 else "-O0")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("lanes", LANES)
def test_products_with_only_the_weights_quantised(lanes, seed):
    b = random_products(lambda b, x: x, lanes, seed)
    assert compiled(b, lanes).products.in_integers == 0
    assert_matches_onnx_runtime(b, lanes, steps=5)


def test_a_gru_with_8_bit_weights():
    b = Builder(0, opset=21)
    weights = [byte_weights(b, (1, 60, terms), 1) for terms in (17, 20)]
    b.output(b.node("GRU", b.input([3, 1, 17]), *weights, hidden_size=20))
    assert compiled(b).table_bytes < 2 * 60 * 37
    assert_matches_onnx_runtime(b, lanes=8)


@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose", "Gemm", "MatMul", "GRU", "Concat"])
def test_float_layers_beside_a_quantised_one_are_right_in_the_smallest_code(operator):
    b = Builder(0, opset=21)
    b.output(dense(b, randomly_rounded))
    b.output(CASES[operator](b))
    rotations = np.cos(np.outer(np.arange(32), np.arange(64)) % 32 * np.pi / 16)
    b.output(b.node("MatMul", b.input([3, 32]), rotations))
    assert_matches_onnx_runtime(b, lanes=1)


@pytest.mark.parametrize("lanes", LANES)
@pytest.mark.parametrize(("dtype", "terms"), [(np.uint8, 3000), (np.int16, 400), (np.uint16, 200)])
def test_sums_are_exact_beyond_the_precision_of_floats(dtype, terms, lanes):
    b = Builder(0, opset=21)
    half = b.random.integers(100, 128, (terms // 2, 9))
    weights = np.concatenate([half, -half])  # the sum climbs past 2^24 and comes back
    weights[0], top = 127, np.iinfo(dtype).max
    x = b.input([terms])
    b.output(b.node("MatMul", round_trip(b, x, 1.0, dtype(0)), weights.astype(float)))
    instance = compile_instance(b.model(), {}, lanes)
    codes = b.random.integers(top - 20, top, terms, endpoint=True)
    instance.inputs[x][:] = codes
    instance.step()
    assert instance.outputs[b.outputs[0]].tolist() == (codes @ weights).tolist()


def test_a_sum_that_could_overflow_stays_in_floats():
    b = Builder(0, opset=21)
    x = round_trip(b, b.node("Abs", b.input([600])), 2.0**-20, np.uint16(0))  # mostly saturated
    b.output(b.node("MatMul", x, b.random.integers(120, 128, (600, 3)) / 128))
    assert compiled(b).products.floats_by_bytes == 1800
    assert_matches_onnx_runtime(b, lanes=4)


def test_what_is_not_one_grid_stays_in_floats():
    b = Builder(0, opset=21)
    steps, zero = b.random.uniform(0.01, 0.02, 20), np.uint8(128)
    step_for_each_term = round_trip(b, b.input([3, 20]), steps, np.full(20, zero))
    codes = b.node("QuantizeLinear", b.input([3, 20]), 0.02, zero)
    other_zero_point = b.node("DequantizeLinear", codes, 0.02, np.uint8(100))
    for x in (step_for_each_term, other_zero_point):
        b.output(b.node("MatMul", x, byte_weights(b, (20, 5), 1)))
    b.output(b.node("MatMul", randomly_rounded(b, b.input([3, 20]), np.uint8), b.weights(20, 5)))
    products = compiled(b).products
    assert (products.in_integers, products.floats_by_bytes, products.in_floats) == (0, 600, 300)
    assert_matches_onnx_runtime(b, lanes=8)


@pytest.mark.parametrize("lanes", LANES)
@pytest.mark.parametrize("rounded", [randomly_rounded, lambda b, x: x])
def test_weights_take_a_byte_each(rounded, lanes):
    b = Builder(0, opset=21)
    b.output(b.node("MatMul", rounded(b, b.input([1, 128])), byte_weights(b, (128, 64), 1)))
    assert 128 * 64 < compiled(b, lanes).table_bytes < 1.1 * 128 * 64


def test_a_quantised_history_takes_no_more_memory_than_a_float_one():
    def memory(rounded):
        b = Builder(0, opset=21)
        b.output(conv_over_time(b, rounded, frames=9))
        return compiled(b).memory

    assert memory(randomly_rounded) == memory(lambda b, x: x)
