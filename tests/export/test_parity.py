"""One model, four ways to run it."""

import numpy as np
import pytest
import torch

from se_core import Enhancer
from se_core.export.write import export
from se_core.layers import State
from se_core.models import CoFiLite
from tests.corpus import ROOT, hiss, voice
from tests.randomised import randomised

LARGE = {"coarse_widths": [6, 12, 14], "fine_widths": [14], "fusion_width": 102}


def in_random_blocks(model, noisy):
    framing, state, rng = model.framing, State(), np.random.default_rng(0)
    hops = torch.nn.functional.pad(noisy, (0, framing.delay)).unflatten(-1, (-1, framing.hop))
    cuts = np.cumsum(rng.choice([1, 2, 3, 17, 150], hops.shape[2]))
    blocks = []
    for block in hops.tensor_split(cuts[cuts < hops.shape[2]].tolist(), 2):
        estimate = model(framing.analyse(block.flatten(2), state), state)
        blocks.append(framing.synthesise(estimate.spectrum, state))
    return torch.cat(blocks, -1)[0, 0, framing.delay :].numpy()


@pytest.mark.parametrize("arguments", [{}, pytest.param(LARGE, marks=pytest.mark.slow)])
def test_all_agree_over_a_minute_with_silence(arguments, tmp_path):
    torch.manual_seed(0)
    model, path = randomised(CoFiLite(**arguments)), tmp_path / "model.onnx"
    export(model, path, "random", {})
    assert str(ROOT).encode() not in path.read_bytes()

    noisy = (voice(0, 60) + hiss(0, 60)).astype(np.float32)
    noisy[:8000] = noisy[20 * 16_000 : 35 * 16_000] = 0
    with torch.no_grad():
        whole = model.enhance(torch.from_numpy(noisy)[None, None])[0, 0].numpy()
        results = {"blocks": in_random_blocks(model, torch.from_numpy(noisy)[None, None])}
    for engine in ("onnx", "native"):
        results[engine] = Enhancer.load(path, engine=engine).enhance(noisy, 16_000)

    peak = np.abs(whole).max()
    assert peak > 0.01
    for name, result in results.items():
        assert np.abs(result - whole).max() < 1e-4 * peak, name
