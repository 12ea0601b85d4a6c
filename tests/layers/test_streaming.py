"""Two properties of every layer with a memory."""

import pytest
import torch

from se_core.layers import TRA, CausalDepthwiseConv, InterRNN, MBBlock, State
from se_core.layers.quantised import quantise_layers
from tests.randomised import randomised


def quantised_block():
    block = MBBlock((4, 5, 3), 9, (3, 5))
    quantise_layers(block, activations=False)
    return block


LAYERS = {
    "depthwise": lambda: CausalDepthwiseConv(4, (3, 5)),
    "depthwise over one frame": lambda: CausalDepthwiseConv(4, (1, 3)),
    "transposed": lambda: CausalDepthwiseConv(4, (3, 3), transposed=True),
    "TRA": lambda: TRA(4),
    "encoder block": lambda: MBBlock((4, 5, 3), 9, (3, 5)),
    "decoder block": lambda: MBBlock((4, 5, 1), 9, (4, 3), transposed=True),
    "inter-frame RNN": lambda: InterRNN(4, 9, hidden=7),
    "quantised block": quantised_block,
}


@pytest.fixture(params=LAYERS)
def layer(request):
    torch.manual_seed(0)
    return randomised(LAYERS[request.param]())


def test_later_input_never_changes_earlier_output(layer):
    x = torch.randn(2, 4, 12, 9)
    changed = torch.cat([x[:, :, :7], torch.randn(2, 4, 5, 9)], 2)
    before, after = layer(x, State()), layer(changed, State())
    assert torch.equal(before[:, :, :7], after[:, :, :7])
    assert not torch.allclose(before[:, :, 7], after[:, :, 7])


def test_output_in_pieces_equals_output_in_one_go(layer):
    x, state = torch.randn(2, 4, 12, 9), State()
    pieces = [layer(piece, state) for piece in x.split([1, 1, 5, 2, 3], dim=2)]
    torch.testing.assert_close(torch.cat(pieces, 2), layer(x, State()))
