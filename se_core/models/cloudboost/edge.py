"""The edge: TinyGRU (Pandey and Azcarreta) masks one microphone, which steers a Wiener filter."""

import torch
from torch import Tensor, nn

from se_core.layers import GroupedGRU, Spectrum, State, interleave
from se_core.layers.film import film as modulate
from se_core.layers.mcwf import (
    MCWF,
    CorrectedFusion,
    LateEstimate,
    Leak,
    MatchedFusion,
    PaperFusion,
)
from se_core.layers.per_bin import PerBinLinear, SpatialFunnel
from se_core.layers.relative import Contrasts, SpectrumDelay, against_first, bin_level, compand
from se_core.models.base import Estimate, Received
from se_core.models.cloudboost.array import CIRCLE, ArrayModel, Positions
from se_core.models.cloudboost.downlink import Answer, Downlink

FIRST_ALPHA = {"paper": 0.75, "corrected": 0.1, "matched": 0.03}


class SplitGRU(nn.Module):
    """One GRU for each half of the features. Their outputs alternate."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.halves = GroupedGRU(features, groups=2)
        self.booked_macs = 3 * features  # the gates' products

    def forward(self, x: Tensor, state: State) -> Tensor:
        return interleave(self.halves(x, state), groups=2)


class TinyGRU(ArrayModel):
    """The defaults are the paper's model without a server.

    Args:
        hidden: the width of the recurrent layers; the paper's Large has 192.
        late_input: the paper's (a). The network also reads the server's estimate.
        film: (b). The server scales and shifts the network's features, by `vectors` or `scalars`.
        fusion: (c). The server's estimate enters the filter, by the rule `paper`, `corrected`
            or `matched`.
        delay: the frames, of 8 ms, by which the server's answer is late.
        relative: read phases against the first microphone and levels against their surroundings,
            in place of the plain real and imaginary parts. The weights' shapes stay the same.
        loading: the filter's diagonal loading.
        leak: the least that the filter forgets with each frame. Left to itself, a network that
            trains on short clips never forgets, and then cannot follow a talker.
        helped_leak: how much more it forgets while answers arrive.
    """

    def __init__(
        self,
        microphones: Positions = CIRCLE,
        hidden: int = 96,
        late_input: bool = False,
        film: str | None = None,
        fusion: str | None = None,
        delay: int = 8,
        relative: bool = False,
        loading: float = 1e-4,
        leak: float = 0,
        helped_leak: float = 0,
    ) -> None:
        super().__init__(microphones)
        film_widths = {None: 0, "scalars": 1, "vectors": hidden}
        if film not in film_widths:
            raise ValueError(f"film is {film}; it must be vectors, scalars or null.")
        if fusion is not None and fusion not in FIRST_ALPHA:
            raise ValueError(f"fusion is {fusion}; it must be paper, corrected, matched or null.")
        if delay < 0:
            raise ValueError(f"delay is {delay}; it must be 0 or more frames.")
        bins = self.framing.bins
        self.late_input = late_input
        self.downlink = Downlink(bins, film_widths[film], delay)
        self.receives = self.downlink.link() if late_input or film or fusion else None
        self.earlier = SpectrumDelay(delay)
        self.contrasts = Contrasts() if relative else None

        # Plain features are as faint as the audio. Relative ones are faint only in digital
        # silence, where they are rounding errors that must not be scaled up.
        floor = 1e-4 if relative else 1e-12
        self.funnel = SpatialFunnel(bins, 2 * len(microphones) + 2 * late_input, floor)
        self.project = nn.Linear(bins, hidden)
        self.recurrent = nn.ModuleList(SplitGRU(hidden) for _ in range(3))
        # The mask's two parts, the inertia of the two covariances, and alpha.
        self.head_sizes = [bins, bins, 2, 1 if fusion else 0]
        self.head = nn.Linear(hidden, sum(self.head_sizes))
        rules = {
            "paper": PaperFusion(),
            "corrected": CorrectedFusion(delay),
            "matched": MatchedFusion(),
        }
        rule = rules[fusion] if fusion else None
        self.filter = MCWF(len(microphones), bins, loading, Leak(leak, helped_leak), rule)
        self.booked_macs = 2 * bins + (4 * hidden if film else 0)  # the mask and FiLM
        self._initialise(fusion)

    @torch.no_grad()
    def _initialise(self, fusion: str | None) -> None:
        mask_rows = 2 * self.framing.bins
        self.head.bias[:mask_rows] = 0.5
        self.head.weight[mask_rows:] = self.head.bias[mask_rows:] = 0
        if fusion:
            self.head.bias[-1] = torch.tensor(FIRST_ALPHA[fusion]).logit()
        if self.contrasts:
            for layer in self.funnel.modules():
                if isinstance(layer, PerBinLinear):
                    layer.pass_first_channel()

    def forward(self, noisy: Spectrum, state: State, received: Received | None = None) -> Estimate:
        values, present = received or self._nothing(noisy)
        answer = self.downlink.unpack(values)
        features = self._features(noisy, state)
        if self.late_input or self.filter.fusion:
            earlier = self.earlier(noisy, state)
            late_estimate = answer.estimate.scaled(bin_level(earlier))
        if self.late_input:
            features += _as_mask(answer.estimate, earlier) if self.contrasts else late_estimate

        outputs = self._network(torch.cat(features, 1), answer, present, state)[:, None]
        mask_real, mask_imag, inertia, alpha_logit = outputs.split(self.head_sizes, -1)
        masked = Spectrum(noisy.real[:, :1] * mask_real, noisy.imag[:, :1] * mask_imag)

        late = None
        if self.filter.fusion:
            trust = present[:, None] * torch.sigmoid(-alpha_logit)
            late = LateEstimate(earlier, late_estimate, trust)
        filtered = self.filter(noisy, masked, inertia.transpose(1, 3), state, late)
        return Estimate(filtered, {"mask_real": mask_real, "mask_imag": mask_imag})

    def _nothing(self, noisy: Spectrum) -> Received:
        batch, _, frames, _ = noisy.real.shape
        values = noisy.real.new_zeros(batch, frames, self.downlink.link().size)
        return Received(values, values[..., :1])

    def _features(self, noisy: Spectrum, state: State) -> list[Tensor]:
        """Two channels for each microphone."""
        if self.contrasts is None:
            return list(noisy)
        level = bin_level(noisy)
        turned = against_first(noisy, noisy).scaled(1 / level)
        # Against itself the first microphone says little, so the levels take its place.
        return [self.contrasts(level, state), turned.real[:, 1:], turned.imag[:, 1:]]

    def _network(self, features: Tensor, answer: Answer, present: Tensor, state: State) -> Tensor:
        def steered(x: Tensor, tap: int) -> Tensor:
            return modulate(x, answer.controls[tap], present) if answer.controls else x

        x = self.project(self.funnel(features.transpose(1, 3)))
        for tap, layer in enumerate(self.recurrent):
            x = layer(steered(x, tap), state)
        outputs: Tensor = self.head(steered(x, len(self.recurrent)))
        return outputs


def _as_mask(estimate: Spectrum, noisy: Spectrum) -> list[Tensor]:
    """An estimate over its bin's level, turned into something like the mask that made it."""
    return [2 * compand(part) for part in against_first(estimate, noisy)]
