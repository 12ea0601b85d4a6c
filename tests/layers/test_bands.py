import pytest
import torch

from se_core.layers.bands import SparseBandMap, erb_triangles


@pytest.mark.parametrize("bands", [62, 64, 66])
def test_the_sparse_kernel_equals_the_dense_one(bands):
    triangles = erb_triangles(64, 257, bands, 16_000)
    for matrix in (triangles, triangles.T):
        layer, x = SparseBandMap(64, matrix), torch.randn(2, 3, 64 + matrix.shape[1])
        torch.testing.assert_close(layer.forward_by_taps(x), layer(x))
        assert layer.weights.numel() < matrix.numel() / 10
