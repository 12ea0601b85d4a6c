"""Sums of products, in floats or, where both sides are quantised, exactly in integers."""

import math
from dataclasses import dataclass

import numpy as np

from se_core.compiler import limits
from se_core.compiler.graph import (
    ADD,
    ID,
    MULTIPLY_ADD,
    ZERO,
    Formula,
    Graph,
    Tensor,
    as_operand,
    is_variable,
)
from se_core.compiler.operators.call import UnsupportedForm
from se_core.compiler.operators.quantisation import Codes, activation_codes, weight_codes
from se_core.compiler.operators.reductions import reduce_last_axis

MOST_PRODUCTS = 32  # in one formula; a longer sum is cut into pieces, so that the C stays short
LONG_SUM = 16  # terms; from here on, pairing inputs and converting weights are worth their cost


@dataclass(frozen=True)
class Arithmetic:
    """How a sum of products takes a further term, and how two such sums are joined."""

    add_product: Formula
    add: Formula


ADD_INTEGERS = Formula("v_add_integers({0}, {1})")
FLOATS = Arithmetic(MULTIPLY_ADD, ADD)
FLOATS_BY_BYTES = Arithmetic(Formula("{0} + {1} * v_float({2})", adds_product=True), ADD)
INTEGERS = Arithmetic(Formula("v_add_product({0}, {1}, {2})", adds_product=True), ADD_INTEGERS)
SHORTS = Arithmetic(Formula("v_add_short_product({0}, {1}, {2})", adds_product=True), ADD_INTEGERS)
PAIRS = Arithmetic(Formula("v_add_two_products({0}, {1}, {2})", adds_product=True), ADD_INTEGERS)


def dot(graph: Graph, x: Tensor, weights: Tensor, bias: Tensor | float = 0.0) -> Tensor:
    """`bias` plus the sum of `x * weights` over the last axis. The other axes broadcast."""
    if not weights.size:
        raise UnsupportedForm("an empty input")
    limits.READS.check(np.broadcast(x, weights).size)
    x = graph.variable(x)
    if is_variable(weights):
        return sum_products(graph, FLOATS, x, weights, bias)
    is_dense = np.count_nonzero(weights) > weights.size / 4
    if weights.ndim == 2:
        x, weights = skip_zero_weights(x, weights, graph.lanes)
    products = int(np.count_nonzero(np.broadcast_arrays(x, weights)[0] != ZERO))

    x_codes = activation_codes(graph, x)
    # A sparse matrix of simple fractions, such as a filter bank, fits bytes only by chance.
    byte_weights = weight_codes(weights) if x_codes or is_dense else None
    if x_codes and byte_weights and fits_32_bits(x_codes, byte_weights):
        graph.products.in_integers += products
        total = integer_dot(graph, x_codes, byte_weights)
        step = x_codes.step * byte_weights.step
        return graph.compute("{0} + v_float({1}) * {2}", bias, total, step)
    if byte_weights:
        graph.products.floats_by_bytes += products
    else:
        graph.products.in_floats += products
    if byte_weights and x.shape[-1] >= LONG_SUM:
        total = sum_products(graph, FLOATS_BY_BYTES, x, byte_weights.values)
        return graph.compute(MULTIPLY_ADD, bias, total, byte_weights.step)
    return sum_products(graph, FLOATS, x, as_operand(weights), bias)


def fits_32_bits(x: Codes, weights: Codes) -> bool:
    largest_sum = x.largest * np.abs(weights.values.astype(int)).sum(-1).max()
    return bool(largest_sum <= np.iinfo(np.int32).max)


def integer_dot(graph: Graph, x: Codes, weights: Codes) -> Tensor:
    if x.largest > np.iinfo(np.int16).max:
        return sum_products(graph, INTEGERS, x.values, weights.values)
    # Pairing the inputs pays only if several outputs use each pair.
    is_shared = x.values.size < np.broadcast(x.values, weights.values).size
    if graph.lanes == 1 or x.values.shape[-1] < LONG_SUM or not is_shared:
        return sum_products(graph, SHORTS, x.values, weights.values)

    # One vector instruction multiplies two pairs of 16-bit numbers in each lane.
    # A term from the first half of the sum is paired with its like from the second.
    x_halves, weight_halves = cut(x.values, 2), cut(weights.values, 2)
    x_pairs = graph.compute("v_pair({0}, {1})", x_halves[..., 0, :], x_halves[..., 1, :])
    side_by_side = np.ascontiguousarray(weight_halves.mT)  # (..., terms / 2, 2) of bytes
    weight_pairs = side_by_side.view(np.int16)[..., 0]
    return sum_products(graph, PAIRS, x_pairs, weight_pairs)


def sum_products(
    graph: Graph, arithmetic: Arithmetic, x: Tensor, weights: Tensor, start: Tensor | float = 0.0
) -> Tensor:
    """Constant `weights` are stored in their own dtype."""
    length = x.shape[-1]
    if length > MOST_PRODUCTS:
        pieces = math.ceil(length / MOST_PRODUCTS)
        partial_sums = sum_products(graph, arithmetic, cut(x, pieces), cut(weights, pieces))
        total = reduce_last_axis(graph, arithmetic.add, partial_sums)
        return graph.compute(arithmetic.add, total, start)
    factors = [factor[..., term] for term in range(length) for factor in (x, weights)]
    return graph.compute_as_given(arithmetic.add_product, as_operand(start), *factors)


def pad_last_axis(x: Tensor, multiple: int) -> Tensor:
    return np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[-1] % multiple)])


def cut(x: Tensor, pieces: int) -> Tensor:
    """(..., n) to (..., pieces, n / pieces), filled up with zeros."""
    return pad_last_axis(x, pieces).reshape(*x.shape[:-1], pieces, -1)


def skip_zero_weights(x: Tensor, weights: Tensor, lanes: int) -> tuple[Tensor, Tensor]:
    """If most `weights` are zero, keep only the terms that each vector of outputs needs.

    (..., 1 or outputs, terms) and (outputs, terms) to (..., outputs, kept) and (outputs, kept).
    """
    outputs, terms = weights.shape
    is_used = pad_last_axis(weights.T != 0, lanes).reshape(terms, -1, lanes)
    needed_by_vector = is_used.any(-1).T  # (vectors of outputs, terms)
    needed = needed_by_vector.repeat(lanes, 0)[:outputs]
    if needed.mean() > 0.5:
        return x, weights
    # Each output's needed terms move to the front. Where it has fewer than others, ZERO fills up.
    kept = max(1, needed.sum(1).max())
    order = np.argsort(~needed, axis=1, kind="stable")[:, :kept]
    x = np.where(needed, x, ID(ZERO))
    rows = np.arange(outputs)[:, None]
    return x[..., rows, order], weights[rows, order]
