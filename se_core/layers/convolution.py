"""Convolutions that see only the present frame and earlier ones."""

from torch import Tensor, nn

from se_core.layers.state import State


class Delay(nn.Module):
    """(..., frames, bands), some frames later."""

    def __init__(self, frames: int = 1) -> None:
        super().__init__()
        self.frames = frames

    def forward(self, x: Tensor, state: State) -> Tensor:
        return state.with_past(self, x, self.frames, dim=-2)[..., : x.shape[-2], :]


class PointwiseConv(nn.Conv2d):
    """Mix the channels of each band and frame."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, kernel_size=1)


class CausalDepthwiseConv(nn.Module):
    """One (frames, bands) kernel a channel, with a stride of 2 along frequency."""

    def __init__(self, channels: int, kernel: tuple[int, int], transposed: bool = False) -> None:
        super().__init__()
        self.transposed = transposed
        self.past_frames = kernel[0] - 1
        band_padding = kernel[1] // 2
        self.conv: nn.Conv2d | nn.ConvTranspose2d
        if transposed:
            # Here padding crops the output, back to one frame for each new input frame.
            padding = (self.past_frames, band_padding)
            self.conv = nn.ConvTranspose2d(
                channels, channels, kernel, (1, 2), padding, groups=channels
            )
        else:
            padding = (0, band_padding)
            self.conv = nn.Conv2d(channels, channels, kernel, (1, 2), padding, groups=channels)

    def output_bands(self, bands: int) -> int:
        return 2 * bands - 1 if self.transposed else (bands + 1) // 2

    def forward(self, x: Tensor, state: State) -> Tensor:
        y: Tensor = self.conv(state.with_past(self, x, self.past_frames, dim=2))
        return y
