"""A spatial filter that a mask steers. It has no weights."""

from torch import Tensor, nn

from se_core.layers.beamformers import ExactGevd, Gevd, SdwMwf, TrackedGevd
from se_core.layers.covariances import MaskedCovariances
from se_core.layers.hermitian import inner
from se_core.layers.relative import first_channel
from se_core.layers.spectrum import Spectrum
from se_core.layers.state import State

GEVD_KINDS = {"gevd": Gevd, "gevd-tracked": TrackedGevd, "gevd-exact": ExactGevd}


class SpatialFilter(nn.Module):
    """Estimates the speech at channel 0 of a mixture.

    Args:
        kind: sdw-mwf, or the rank-1 filter as gevd, gevd-tracked or gevd-exact.
        forgetting, loading: see `MaskedCovariances`.
        trade_off: the weight of the noise against the distortion of speech.
        steps: of the power method in each frame, for the rank-1 filter.
        post_filter: see `PostFilter`. Without it the mask only weights the covariances.
    """

    def __init__(
        self,
        kind: str = "gevd-tracked",
        forgetting: float | None = 0.99,
        loading: float = 1e-5,
        trade_off: float = 1,
        steps: int = 2,
        post_filter: tuple[float, float] | None = None,
    ) -> None:
        super().__init__()
        if kind not in ("sdw-mwf", *GEVD_KINDS):
            raise ValueError(f"kind is {kind}; it must be sdw-mwf, {', '.join(GEVD_KINDS)}.")
        if min(loading, trade_off, steps) <= 0:
            raise ValueError(
                f"loading, trade_off and steps are {loading}, {trade_off} and {steps}; "
                "each must be above 0."
            )
        self.covariances = MaskedCovariances(forgetting, loading)
        self.weights = (
            SdwMwf(trade_off) if kind == "sdw-mwf" else GEVD_KINDS[kind](trade_off, steps)
        )
        self.post_filter = PostFilter(*post_filter) if post_filter else None

    def forward(self, mixture: Spectrum, mask: Tensor, state: State) -> Spectrum:
        """(batch, channels, frames, bins) and a mask with one channel, to one channel."""
        output = inner(self.weights(self.covariances(mixture, mask, state), state), mixture)
        if self.post_filter is not None:
            output = self.post_filter(output, first_channel(mixture), mask)
        return output


class PostFilter(nn.Module):
    """Two Wiener gains from the mask: on what a spatial filter passed, and on what it took away.

    A rank-1 filter takes the talker's reverberation away with the noise. This puts it back where
    the mask is near 1, so that clean speech comes through whole.

    Args:
        passed, removed: the ratio of noise to speech in each part, relative to the microphone's.
    """

    def __init__(self, passed: float, removed: float) -> None:
        super().__init__()
        if min(passed, removed) <= 0:
            raise ValueError(f"post_filter is {[passed, removed]}; both must be above 0.")
        self.passed = passed
        self.removed = removed

    def forward(self, filtered: Spectrum, microphone: Spectrum, mask: Tensor) -> Spectrum:
        speech, noise = mask * mask, (1 - mask) * (1 - mask)
        passed_gain = speech / (speech + self.passed * noise)
        removed_gain = speech / (speech + self.removed * noise)
        return Spectrum(
            passed_gain * filtered.real + removed_gain * (microphone.real - filtered.real),
            passed_gain * filtered.imag + removed_gain * (microphone.imag - filtered.imag),
        )
