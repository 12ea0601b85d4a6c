import pytest
import torch

from se_core.errors import UserError
from se_core.models import CoFiLite, weights
from tests.randomised import randomised

SETTINGS = {"type": "se_core.models.CoFiLite", "fusion_width": 4}


@pytest.fixture
def saved(tmp_path):
    model = randomised(CoFiLite(fusion_width=4))
    weights.save_weights(tmp_path / "w.safetensors", model, {"model": SETTINGS, "steps": 3})
    return model, tmp_path / "w.safetensors"


def test_a_weights_file_rebuilds_its_model(saved):
    model, path = saved
    loaded, about = weights.load_model(path)
    noisy = torch.randn(1, 1, 2000)
    assert torch.equal(loaded.enhance(noisy), model.enhance(noisy))
    assert about == {"model": SETTINGS, "steps": 3}


def test_weights_of_another_shape_say_what_they_belong_to(saved):
    with pytest.raises(UserError, match="'fusion_width': 4"):
        weights.load_weights(CoFiLite(), saved[1])


def test_a_newer_format_is_refused(saved):
    model, path = saved
    weights.save_weights(path, model, {"format_version": 2})
    with pytest.raises(UserError, match="format version 2"):
        weights.load_model(path)


@pytest.mark.parametrize("name", ["cut.safetensors", "cut.ckpt"])
def test_a_damaged_file_is_named(saved, name):
    path = saved[1].with_name(name)
    path.write_bytes(saved[1].read_bytes()[:500])
    with pytest.raises(UserError, match=name):
        weights.load_model(path)


def test_a_checkpoint_is_not_unpickled_freely(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    torch.save({"se_core": Trap()}, tmp_path / "trap.ckpt")
    with pytest.raises(UserError, match="no se-core weights"):
        weights.load_model(tmp_path / "trap.ckpt")
    assert not (tmp_path / "sprung").exists()
