"""CoFi-Lite (Yang et al., arXiv 2607.10142).

A coarse path masks the whole spectrum, a fine path masks the lowest bins again, and one
recurrent module joins the two. The noisy phase is kept, unless our phase correction is on.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from se_core.layers import (
    CPF,
    BandMap,
    Framing,
    InterRNN,
    MBBlock,
    Spectrum,
    State,
    erb_triangles,
    with_neighbours,
)
from se_core.model_file import RATE
from se_core.models.base import Estimate, Model
from se_core.models.phase import PhaseCorrection, PhaseSteps

COARSE_BANDS = 129
INNER_KERNEL = (1, 5)


class Path(nn.Module):
    """A U-shaped mask estimator, cut in two so that paths can be fused at the bottom.

    `widths` has the channels of each encoder block; the decoder mirrors them.
    """

    def __init__(
        self,
        inputs: int,
        bands: int,
        widths: Sequence[int],
        outer_kernel: tuple[int, int],
        rnn_width: int | None,
    ) -> None:
        super().__init__()
        self.encoder = nn.ModuleList()
        self.decoder = nn.ModuleList()
        kernel, outputs = outer_kernel, 1
        for width in widths:
            down = MBBlock((inputs, width, width), bands, kernel)
            bands = down.output_bands
            up = MBBlock((width, width, outputs), bands, kernel, transposed=True)
            self.encoder.append(down)
            self.decoder.insert(0, up)
            kernel, inputs, outputs = INNER_KERNEL, width, width

        channels = widths[-1]
        self.bottom_features = channels * bands
        self.encoder_rnn = InterRNN(channels, bands, rnn_width or channels)
        self.decoder_rnn = InterRNN(channels, bands, rnn_width or channels)

    def encode(self, x: Tensor, state: State) -> tuple[Tensor, list[Tensor]]:
        """Return the bottom features, and every block's output for the decoder."""
        skips = []
        for block in self.encoder:
            x = block(x, state)
            skips.append(x)
        return self.encoder_rnn(x, state), skips

    def decode(self, x: Tensor, skips: list[Tensor], state: State) -> tuple[Tensor, Tensor]:
        """Return a mask, (batch, 1, frames, bands), and what the last block made it from."""
        x = self.decoder_rnn(x, state)
        for block, skip in zip(self.decoder, reversed(skips), strict=True):
            features = x + skip
            x = block(features, state)
        return torch.sigmoid(x), features


class CoarsePath(Path):
    """Log magnitudes of the whole spectrum, with the upper bins merged into ERB bands."""

    def __init__(self, bins: int, kept: int, widths: Sequence[int], rnn_width: int | None) -> None:
        super().__init__(3, COARSE_BANDS, widths, (3, 5), rnn_width)
        triangles = erb_triangles(kept, bins, COARSE_BANDS - kept, RATE)
        self.merge = BandMap(kept, triangles)
        self.split = BandMap(kept, triangles.T)

    def features(self, noisy: Spectrum) -> Tensor:
        return with_neighbours(torch.log10(self.merge(noisy.power().sqrt())))

    def to_bins(self, mask: Tensor) -> Tensor:
        gain: Tensor = self.split(mask)
        return gain


class FinePath(Path):
    """Log magnitudes and the compressed complex values of the lowest bins."""

    def __init__(
        self, bins: int, kept: int, widths: Sequence[int], rnn_width: int | None, extra_inputs: int
    ) -> None:
        super().__init__(9 + extra_inputs, kept, widths, (3, 3), rnn_width)
        self.kept = kept
        self.untouched = bins - kept

    def features(self, noisy: Spectrum) -> Tensor:
        low = noisy.lowest(self.kept)
        log_magnitude = 0.5 * torch.log10(low.power())
        compressed = low.scaled(low.power() ** -0.35)  # magnitudes to the power of 0.3
        return with_neighbours(torch.cat([log_magnitude, *compressed], 1))

    def to_bins(self, mask: Tensor) -> Tensor:
        return F.pad(mask, (0, self.untouched), value=1.0)


class CoFiLite(Model):
    """The defaults are the paper's base model.

    Args:
        coarse_widths, fine_widths: channels of each encoder block, which halves the bands.
            An empty list leaves the path out.
        fine_bins: how many of the lowest bins the fine path masks.
        fusion_width: the hidden width of CPF; 0 leaves it out.
        rnn_width: the hidden width of the inter-frame RNNs; by default their path's channels.
        phase_width: the channels of the phase correction on the fine path; 0 leaves it out.
    """

    def __init__(
        self,
        coarse_widths: Sequence[int] = (6, 6, 6),
        fine_widths: Sequence[int] = (6,),
        fine_bins: int = 65,
        fusion_width: int = 76,
        rnn_width: int | None = None,
        phase_width: int = 0,
    ) -> None:
        super().__init__(Framing(hop=256))
        if not coarse_widths and not fine_widths:
            raise ValueError("Both paths are empty. Give coarse_widths, fine_widths or both.")
        if not 1 < fine_bins < COARSE_BANDS or (fine_bins - 1) % 2 ** len(fine_widths):
            raise ValueError(
                f"fine_bins is {fine_bins}; it must be below {COARSE_BANDS} and one more than "
                f"a multiple of {2 ** len(fine_widths)}, so that the decoder restores it."
            )
        if phase_width and not fine_widths:
            raise ValueError("The phase correction needs the fine path. Give fine_widths.")
        bins = self.framing.bins
        self.paths: dict[str, CoarsePath | FinePath] = {}
        if coarse_widths:
            self.paths["coarse"] = CoarsePath(bins, fine_bins - 1, coarse_widths, rnn_width)
        if fine_widths:
            extra_inputs = PhaseSteps.channels if phase_width else 0
            self.paths["fine"] = FinePath(bins, fine_bins, fine_widths, rnn_width, extra_inputs)
        for name, path in self.paths.items():
            self.add_module(name, path)

        features = sum(path.bottom_features for path in self.paths.values())
        self.fusion = CPF(features, fusion_width) if fusion_width else None
        self.phase_steps = PhaseSteps(fine_bins) if phase_width else None
        self.phase = (
            PhaseCorrection(fine_widths[0], phase_width, fine_bins) if phase_width else None
        )

    def forward(self, noisy: Spectrum, state: State) -> Estimate:
        inputs = {name: path.features(noisy) for name, path in self.paths.items()}
        if self.phase_steps is not None:
            steps = self.phase_steps(noisy, state)
            inputs["fine"] = torch.cat([inputs["fine"], steps], 1)
        encoded = [path.encode(inputs[name], state) for name, path in self.paths.items()]
        bottoms = [bottom for bottom, _ in encoded]
        if self.fusion is not None:
            bottoms = self.fusion(bottoms, state)

        taps, decoded = {}, {}
        gain = torch.ones_like(noisy.real)
        for index, (name, path) in enumerate(self.paths.items()):
            _, skips = encoded[index]
            taps[f"{name}_mask"], decoded[name] = path.decode(bottoms[index], skips, state)
            gain = gain * path.to_bins(taps[f"{name}_mask"])
        enhanced = noisy.scaled(gain)
        if self.phase is not None:
            enhanced = self.phase(enhanced, decoded["fine"], steps, gain, state)
        return Estimate(enhanced, {"mask": gain, **taps})
