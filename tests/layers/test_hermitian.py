"""The packed matrices and the recursion against NumPy's complex arithmetic and SciPy's filter."""

import numpy as np
import pytest
import scipy.signal
import torch

from se_core.layers import Recursion, Spectrum, State, hermitian


def vectors(size, count):
    generator = torch.Generator().manual_seed(size)
    parts = torch.randn(count, 2, 2, size, 3, 4, generator=generator, dtype=torch.float64)
    return [Spectrum(*pair) for pair in parts]


def as_complex(v):
    """(batch, frames, bins, M, 1)."""
    return (v.real + 1j * v.imag).permute(0, 2, 3, 1).numpy()[..., None]


@pytest.mark.parametrize("size", [1, 2, 3, 8])
def test_every_operation_matches_complex_matrices(size):
    v, u, *terms = vectors(size, 5)
    amount = torch.full((2, 1, 3, 4), 0.1, dtype=torch.float64)
    packed = hermitian.loaded(sum(map(hermitian.outer, terms)), amount)
    matrix = sum(as_complex(y) @ as_complex(y).conj().mT for y in terms) + 0.1 * np.eye(size)

    pairs = [
        (hermitian.times(packed, v), matrix @ as_complex(v)),
        (hermitian.solve(packed, v), np.linalg.solve(matrix, as_complex(v))),
        (hermitian.column(packed, size - 1), matrix[..., -1:]),
        (hermitian.inner(u, v), as_complex(u).conj().mT @ as_complex(v)),
    ]
    for found, expected in pairs:
        np.testing.assert_allclose(as_complex(found), expected, atol=1e-10)
    np.testing.assert_allclose(hermitian.trace(packed)[:, 0], np.linalg.trace(matrix).real)


def test_the_gradient_of_solving_matches_finite_differences():
    v, *terms = vectors(3, 5)
    arguments = [x.requires_grad_() for x in (sum(map(hermitian.outer, terms)), *v)]

    def solve(matrix, real, imag):
        return tuple(hermitian.solve(matrix, Spectrum(real, imag)))

    assert torch.autograd.gradcheck(solve, arguments, fast_mode=True)


def in_chunks(keep, new):
    recursion, state = Recursion(), State()
    keeps = keep.split([3, 1, 5], -2) if keep.ndim else [keep] * 3
    chunks = zip(keeps, new.split([3, 1, 5], -2), strict=True)
    return torch.cat([recursion(*chunk, state) for chunk in chunks], -2)


def test_the_recursion_in_chunks_is_a_one_pole_filter():
    new = torch.randn(2, 3, 9, 4, generator=torch.Generator().manual_seed(0))
    expected = scipy.signal.lfilter([1], [1, -0.9], new, axis=-2)
    np.testing.assert_allclose(in_chunks(torch.tensor(0.9), new), expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(), (9, 1), (2, 1, 9, 4)])
def test_the_gradient_of_the_recursion_matches_finite_differences(shape):
    torch.manual_seed(0)
    keep, new = torch.rand(shape).double(), torch.randn(2, 3, 9, 4).double()
    assert torch.autograd.gradcheck(in_chunks, [keep.requires_grad_(), new.requires_grad_()])
