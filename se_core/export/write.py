"""Write a model file, but only if every engine reproduces the PyTorch model with it."""

import hashlib
import logging
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from se_core.errors import UserError
from se_core.export.counts import count_macs, count_parameters
from se_core.export.graph import OneHop, trace
from se_core.files import replacing
from se_core.layers import State
from se_core.layers.quantised import is_quantised
from se_core.model_file import RATE, ModelInfo
from se_core.models import Model
from se_core.runtime.engine import Engine, Samples
from se_core.runtime.engines import load_engine

TOLERANCE = 1e-4  # of the output's peak
QUANTISED_TOLERANCE = 10 ** (-30 / 20)  # of its RMS
CHECK_HOPS = 300

log = logging.getLogger(__name__)


def export(model: Model, path: Path, name: str, provenance: dict[str, Any]) -> ModelInfo:
    """`provenance` is plain JSON that says where the weights came from."""
    model.eval()
    info = describe(model, name, provenance)
    graph = trace(model)
    onnx.helper.set_model_props(graph, info.to_metadata())
    with replacing(path) as temporary:
        temporary.write_bytes(graph.SerializeToString())
        check_engines(model, [load_engine(temporary, "onnx"), load_engine(temporary)])
    log.info(
        "%s: %s parameters, %.2f MMAC/s, %.0f ms of latency, %.0f KB",
        path.name,
        f"{info.parameters:,}",
        info.macs_per_second / 1e6,
        1000 * info.latency / RATE,
        path.stat().st_size / 1024,
    )
    return info


def describe(model: Model, name: str, provenance: dict[str, Any]) -> ModelInfo:
    weights = hashlib.sha256()
    for tensor in model.state_dict().values():
        weights.update(tensor.numpy().tobytes())
    return ModelInfo(
        name=name,
        id=weights.hexdigest()[:16],
        rate=RATE,
        hop=model.framing.hop,
        delay=model.framing.delay,
        latency=model.framing.latency,
        inputs=list(model.inputs),
        outputs=list(model.outputs),
        references=list(model.references),
        parameters=count_parameters(model),
        macs_per_hop=count_macs(model),
        provenance={"se_core": version("se-core"), **provenance},
    )


def check_engines(model: Model, engines: list[Engine]) -> None:
    """PyTorch takes the test signal in one go and the engines hop by hop, so state counts too."""
    signal = _test_signal(CHECK_HOPS * model.framing.hop, len(model.inputs))
    with torch.no_grad():
        expected = OneHop(model).enhance(torch.from_numpy(signal), torch.zeros(1), State()).numpy()
    if not np.isfinite(expected).all():
        raise UserError(
            "The model gives NaN or infinity on a test signal with silence in it, so no file was "
            "written. Check its weights, and add a floor under each logarithm and division."
        )
    for engine in engines:
        error = engine.start(floor=0).run(signal) - expected
        # In an 8-bit model, the last bit of a float can tip a value into the next step.
        if is_quantised(model):
            size, unit, allowed = np.std(error) / np.std(expected), "RMS", QUANTISED_TOLERANCE
        else:
            size, unit, allowed = np.abs(error).max() / np.abs(expected).max(), "peak", TOLERANCE
        if not size <= allowed:
            raise UserError(
                f"On the {engine.name} engine the exported model differs from PyTorch by "
                f"{size:.1e} of the {unit}, and {allowed:.0e} is allowed, so no file was written. "
                "Every layer must be causal and keep what it remembers in the State."
            )


def _test_signal(length: int, channels: int) -> Samples:
    """A gliding, pulsing buzz in noise, with digital silence at the start and in the middle."""
    time = np.arange(length)[:, None] / RATE
    phase = 140 * time + 10 * np.sin(5 * time)
    buzz = (phase % 1 - 0.5) * np.maximum(np.sin(12 * time), 0)
    signal = 0.3 * buzz + 0.02 * np.random.default_rng(0).standard_normal((length, channels))
    signal[: length // 20] = signal[length // 2 : 2 * length // 3] = 0
    return np.asarray(signal, np.float32)
