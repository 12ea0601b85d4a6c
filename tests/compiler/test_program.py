"""The size of what is generated, which decides whether a model fits a device."""

import numpy as np

from se_core.compiler.program import compile_graph
from tests.compiler.graphs import Builder, assert_matches_onnx_runtime


def convolutions(layers, bands):
    b = Builder(0)
    x = b.input([1, 8, bands])
    for _ in range(layers):
        x = b.node("Relu", b.node("Conv", x, b.weights(8, 8, 3), pads=[1, 1]))
    b.output(x)
    return compile_graph(b.model(), {}, lanes=1)


def test_scratch_memory_is_reused():
    assert convolutions(layers=12, bands=40).memory == convolutions(layers=3, bands=40).memory


def test_code_and_tables_do_not_grow_with_the_number_of_bands():
    small, large = convolutions(layers=2, bands=102), convolutions(layers=2, bands=402)
    assert small.table_bytes == large.table_bytes
    assert small.source.count("\n") == large.source.count("\n")


def test_a_recursion_is_updated_in_place():
    b = Builder(0)
    x, state = b.input([1000]), b.input([1000])
    average = b.node("Add", x, b.node("Mul", state, 0.5))
    b.output(average)
    b.feed_back(state, average)
    assert compile_graph(b.model(), b.states, lanes=8).memory < 3100  # input, state and output


def test_a_long_sum_is_a_loop():
    def lines(terms):
        b = Builder(0)
        b.output(b.node("MatMul", b.input([terms]), b.weights(terms, 64)))
        return compile_graph(b.model(), {}, lanes=8).source.count(";")

    assert lines(32) == lines(16)


def test_a_concatenation_needs_no_table_of_addresses():
    b = Builder(0)
    first, second = b.input([300]), b.input([200])
    b.output(b.node("Concat", second, first, axis=0))
    assert compile_graph(b.model(), {}, lanes=1).table_bytes < 20
    assert_matches_onnx_runtime(b, lanes=1)


def test_a_banded_matrix_costs_little_more_than_its_entries():
    b = Builder(0)
    band = np.abs(np.arange(200)[:, None] - 2 * np.arange(100)) < 3
    b.output(b.node("MatMul", b.input([200]), band * b.random.standard_normal(band.shape)))
    assert compile_graph(b.model(), {}, lanes=1).table_bytes < 2 * 4 * band.sum()
