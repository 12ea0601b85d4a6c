"""A small Hermitian matrix for every frame and bin, in real arithmetic that a model file can hold.

A vector is a `Spectrum`, (batch, M, frames, bins). A matrix is packed into one real tensor,
(batch, M, M, frames, bins), as the sum of its real and imaginary parts. The first is symmetric and
the second antisymmetric, so nothing is lost, and packed matrices add and scale as usual.
"""

from typing import Any

import torch
from torch import Tensor

from se_core.layers.spectrum import Spectrum


def outer(v: Spectrum) -> Tensor:
    """v v^H."""
    return _outer(v, v)


def _outer(u: Spectrum, v: Spectrum) -> Tensor:
    """The real plus the imaginary part of u v^H."""
    difference, total = v.real - v.imag, v.real + v.imag
    return u.real[:, :, None] * difference[:, None] + u.imag[:, :, None] * total[:, None]


def trace(matrix: Tensor) -> Tensor:
    """(batch, 1, frames, bins)."""
    diagonal = matrix.flatten(1, 2)[:, :: matrix.shape[1] + 1]
    return diagonal.sum(1, keepdim=True)


def loaded(matrix: Tensor, amount: Tensor) -> Tensor:
    """Add `amount`, (batch, 1, frames, bins), to the diagonal."""
    index = torch.arange(matrix.shape[1], device=matrix.device)
    identity = (index[:, None] == index).to(matrix.dtype)
    return matrix + identity[:, :, None, None] * amount[:, None]


def column(matrix: Tensor, index: int) -> Spectrum:
    down, across = matrix[:, :, index], matrix[:, index]
    return Spectrum(0.5 * (down + across), 0.5 * (down - across))


def times(matrix: Tensor, v: Spectrum) -> Spectrum:
    """A v."""
    difference, total = (0.5 * (v.real - v.imag))[:, None], (0.5 * (v.real + v.imag))[:, None]
    mirrored = matrix.transpose(1, 2)
    return Spectrum(
        (matrix * difference + mirrored * total).sum(2),
        (matrix * total - mirrored * difference).sum(2),
    )


def inner(u: Spectrum, v: Spectrum) -> Spectrum:
    """u^H v, with one channel."""
    return Spectrum(
        (u.real * v.real + u.imag * v.imag).sum(1, keepdim=True),
        (u.real * v.imag - u.imag * v.real).sum(1, keepdim=True),
    )


def solve(matrix: Tensor, v: Spectrum) -> Spectrum:
    """A^-1 v. There is no pivoting, so A must be positive definite: load it first."""
    if torch.compiler.is_exporting() or not torch.is_grad_enabled():
        return _substitute(_factorise(matrix), v)
    return Spectrum(*_Solve.apply(matrix, *v))


def _factorise(matrix: Tensor) -> list[Tensor]:
    """A = L D L^H. For each column: 1 / D, and both parts of L below the diagonal."""
    factors = []
    for _ in range(matrix.shape[1] - 1):
        inverse_pivot = 1 / matrix[:, :1, 0]
        below = Spectrum(*(part[:, 1:] for part in column(matrix, 0)))
        multipliers = below.scaled(inverse_pivot)
        matrix = matrix[:, 1:, 1:] - _outer(multipliers, below)
        factors += [inverse_pivot, *multipliers]
    return [*factors, 1 / matrix[:, :, 0]]


def _substitute(factors: list[Tensor], v: Spectrum) -> Spectrum:
    """Eliminate the first unknown, solve for the others, and then go back for it."""
    if len(factors) == 1:
        return v.scaled(factors[0])
    inverse_pivot, multipliers = factors[0], Spectrum(factors[1], factors[2])
    real, imag = v.real[:, :1], v.imag[:, :1]
    reduced = Spectrum(
        v.real[:, 1:] - multipliers.real * real + multipliers.imag * imag,
        v.imag[:, 1:] - multipliers.real * imag - multipliers.imag * real,
    )
    others = _substitute(factors[3:], reduced)
    explained = inner(multipliers, others)
    return Spectrum(
        torch.cat([real * inverse_pivot - explained.real, others.real], 1),
        torch.cat([imag * inverse_pivot - explained.imag, others.imag], 1),
    )


class _Solve(torch.autograd.Function):
    """The gradient is one more substitution. Autograd would keep and revisit every step."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor, real: Tensor, imag: Tensor) -> tuple[Tensor, Tensor]:
        factors = _factorise(matrix)
        solution = _substitute(factors, Spectrum(real, imag))
        ctx.save_for_backward(*solution, *factors)
        return solution.real, solution.imag

    @staticmethod
    def backward(ctx: Any, *grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        real, imag, *factors = ctx.saved_tensors
        v_grad = _substitute(factors, Spectrum(*grad))
        half = Spectrum(-0.5 * real, -0.5 * imag)
        return _outer(v_grad, half) + _outer(half, v_grad), v_grad.real, v_grad.imag
