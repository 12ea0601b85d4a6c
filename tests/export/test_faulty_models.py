import logging

import numpy as np
import pytest
import torch
from torch import nn

from se_core import Enhancer
from se_core.errors import UserError
from se_core.export.preflight import check_streams, warn_if_not_compilable
from se_core.export.write import export
from se_core.layers import Framing
from se_core.models import Estimate, Model


class Masker(Model):
    """`layer` works on (batch, frames, bins)."""

    def __init__(self, layer, before=lambda x: x):
        super().__init__(Framing(32))
        self.before, self.odd, self.last = before, layer, nn.Linear(33, 33)

    def forward(self, noisy, state):
        x = self.odd(self.before(noisy.power()[:, 0].log()))
        x = x[0] if isinstance(x, tuple) else x
        return Estimate(noisy.scaled(torch.sigmoid(self.last(x))[:, None]), {})


class RunningSum(nn.Module):
    def forward(self, x):
        return x.cumsum(-1) / 33


@pytest.mark.parametrize(
    "layer",
    [
        nn.GRU(33, 33, batch_first=True),  # forgets between calls
        nn.AvgPool2d((3, 1), 1, (1, 0)),  # looks ahead
        nn.GroupNorm(1, 1, affine=False),  # sees the whole clip
    ],
)
def test_a_layer_that_cannot_stream_is_named(layer):
    before = (lambda x: x[:, None]) if isinstance(layer, nn.GroupNorm) else (lambda x: x)
    with pytest.raises(UserError, match=rf"layer odd \({type(layer).__name__}\)"):
        check_streams(Masker(layer, before))


def test_looking_ahead_between_layers_is_found_at_the_next_one():
    with pytest.raises(UserError, match="leads into the layer odd"):
        check_streams(Masker(nn.Tanh(), before=lambda x: x - x.mean(1, keepdim=True)))


def test_a_model_that_loops_over_frames_is_checked_too():
    class Looping(nn.Module):
        def __init__(self):
            super().__init__()
            self.cell = nn.Tanh()

        def forward(self, x):
            return torch.stack([self.cell(frame) for frame in x.unbind(1)], 1) - x.mean(1, True)

    with pytest.raises(UserError, match="cannot stream"):
        check_streams(Masker(Looping()))


def test_export_fails_on_a_mismatch_and_keeps_the_old_file(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_text("old")
    with pytest.raises(UserError, match="differs from PyTorch"):
        export(Masker(nn.GRU(33, 33, batch_first=True)), path, "forgetful", {})
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_an_operator_that_the_compiler_lacks_is_named_and_still_runs(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("se_core"), "propagate", True)
    model = Masker(RunningSum())
    warn_if_not_compilable(model)
    assert "odd/CumSum" in caplog.text

    export(model, tmp_path / "model.onnx", "summing", {})
    enhancer, noisy = Enhancer.load(tmp_path / "model.onnx"), 0.1 * torch.randn(1000)
    assert enhancer.engine.name == "onnx"
    expected = model.enhance(noisy[None, None])[0, 0].detach()
    np.testing.assert_allclose(enhancer.enhance(noisy.numpy(), 16_000), expected, atol=1e-5)
