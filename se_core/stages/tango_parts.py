"""TANGO taken apart for scoring: its masks, each filter, other filters, and the oracle mask."""

import copy
from pathlib import Path

import torch
from torch import Tensor, nn

from se_core.layers import Spectrum, State
from se_core.layers.spatial import SpatialFilter
from se_core.models.tango import Tango
from se_core.models.tango.step import Settings, Step
from se_core.models.weights import load_model
from se_core.runtime.engines import load_engine
from se_core.runtime.simulation import run_ears
from se_core.scoring.signals import Signal
from se_core.stages.evaluate import Estimator
from se_core.training.mask_losses import ideal_mask

WHOLE_CLIP = {"kind": "gevd-exact", "forgetting": None}  # the paper's filter


def link_down(ear_file: Path) -> Estimator:
    """Each ear with nothing but its own two microphones, through the generated C."""
    engine = load_engine(ear_file)
    return lambda noisy, _: run_ears(engine, noisy.T.astype("float32"), lost=True).T


def parts_of(weights: Path) -> dict[str, Estimator]:
    """For `score_experiment`. A model of another class has none."""
    model, about = load_model(weights)
    if not isinstance(model, Tango):
        return {}
    parts = Dissection(model, about["model"])
    if "quantisation" in about:
        return {"int8 causal": parts.causal}
    return {"causal": parts.causal, "whole-clip": parts.whole_clip, "oracle": parts.oracle}


class Dissection:
    """Its methods are estimators, which run in PyTorch."""

    def __init__(self, model: Tango, settings: Settings) -> None:
        """`settings` are those that built the model."""
        self.model = model
        self.own_filter: Settings = settings.get("spatial_filter") or {}

    def causal(self, noisy: Signal, _: Signal) -> dict[str, Signal]:
        """What comes before the model's output."""
        linear = self._with_filter({**self.own_filter, "post_filter": None})
        parts = _parts(linear, noisy)
        if not self.own_filter.get("post_filter"):
            del parts["filter"]  # it is the model's output
        return parts

    def whole_clip(self, noisy: Signal, _: Signal) -> dict[str, Signal]:
        """As the paper scores. These filters know the future."""
        parts = _parts(self._with_filter(WHOLE_CLIP), noisy)
        full_rank = self._with_filter({**WHOLE_CLIP, "kind": "sdw-mwf"})
        filters = {name: part for name, part in parts.items() if name.endswith("filter")}
        return filters | {"SDW-MWF": _parts(full_rank, noisy)["filter"]}

    def oracle(self, noisy: Signal, clean: Signal) -> dict[str, Signal]:
        """The ceiling: the ideal mask in place of every network's."""
        analyse = self.model.framing.analyse_clip
        spectra = (analyse(torch.from_numpy(signal)[None]) for signal in (clean, noisy))
        mask = ideal_mask(next(spectra), next(spectra), self.model.references).transpose(0, 1)
        causal = _parts(self._with_filter(self.own_filter, mask), noisy)
        whole_clip = _parts(self._with_filter(WHOLE_CLIP, mask), noisy)
        return {
            "mask": causal["mask"],
            "causal": causal["filter"],
            "whole-clip": whole_clip["filter"],
        }

    def _with_filter(self, settings: Settings, mask: Tensor | None = None) -> Tango:
        model = copy.deepcopy(self.model)
        for step in model.children():
            if isinstance(step, Step):
                step.filter = SpatialFilter(**settings)
                if mask is not None:
                    step.network = _Given(mask)
        return model


class _Given(nn.Module):
    """In place of a network."""

    def __init__(self, mask: Tensor) -> None:
        super().__init__()
        self.mask = mask

    def forward(self, *_: object) -> Tensor:
        return self.mask


@torch.no_grad()
def _parts(model: Tango, noisy: Signal) -> dict[str, Signal]:
    """Each mask on the front microphones, and each filter's output, in the order of the steps."""
    mixture = model.framing.analyse_clip(torch.from_numpy(noisy)[None])
    output, taps = model(mixture, State())
    fronts = Spectrum(*(part[:, list(model.references)] for part in mixture))
    spectra = {"mask": fronts.scaled(taps["mask"]), "filter": output}
    if "first_mask" in taps:
        first = Spectrum(taps["first_real"], taps["first_imag"])
        spectra = {"first mask": fronts.scaled(taps["first_mask"]), "first filter": first} | spectra
    return {
        name: model.framing.synthesise_clip(spectrum, noisy.shape[-1])[0].numpy()
        for name, spectrum in spectra.items()
    }
