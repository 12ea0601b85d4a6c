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
from se_core.model_file import PRESENT, RATE, ModelInfo, Port
from se_core.models import Model
from se_core.runtime.engine import Arrivals, PortEngine, Samples
from se_core.runtime.engines import load_engine

TOLERANCE = 1e-4  # of the output's peak
QUANTISED_TOLERANCE_DB = 30  # below its RMS
CHECK_HOPS = 300

log = logging.getLogger(__name__)


def export(
    model: Model, path: Path, name: str, provenance: dict[str, Any], partner: str = ""
) -> ModelInfo:
    """`provenance` is plain JSON that says where the weights came from.

    `partner` is the `model_id` of the server, for a model that was trained to receive from one.
    """
    model.eval()
    info = describe(model, name, provenance, partner)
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


def model_id(model: Model) -> str:
    weights = hashlib.sha256()
    for tensor in model.state_dict().values():
        weights.update(tensor.numpy().tobytes())
    return weights.hexdigest()[:16]


def describe(model: Model, name: str, provenance: dict[str, Any], partner: str = "") -> ModelInfo:
    wait = model.wait_hops * model.framing.hop
    ports = [
        Port(link.name, [link.size], link.bits, link.delay, present, partner)
        for link, present in ((model.receives, PRESENT), (model.sends, ""))
        if link
    ]
    return ModelInfo(
        name=name,
        id=model_id(model),
        rate=RATE,
        hop=model.framing.hop,
        delay=model.framing.delay + wait,
        latency=model.framing.latency + wait,
        inputs=list(model.inputs),
        outputs=list(model.outputs),
        references=list(model.references),
        parameters=count_parameters(model),
        macs_per_hop=count_macs(model),
        ports=ports,
        provenance={"se_core": version("se-core"), **provenance},
    )


def check_engines(model: Model, engines: list[PortEngine]) -> None:
    """PyTorch takes the test signal in one go and the engines hop by hop, so state counts too."""
    signal = _test_signal(CHECK_HOPS * model.framing.hop, len(model.inputs))
    arrivals = _test_arrivals(model.receives.size) if model.receives else None
    inputs = [signal, np.zeros(1, np.float32), *(part.ravel() for part in arrivals or ())]
    with torch.no_grad():
        outputs = OneHop(model).enhance(State(), *map(torch.from_numpy, inputs))
    if not all(output.isfinite().all() for output in outputs):
        raise UserError(
            "The model gives NaN or infinity on a test signal with silence in it, so no file was "
            "written. Check its weights, and add a floor under each logarithm and division."
        )
    for engine in engines:
        results = engine.start(floor=0).exchange(signal, arrivals)
        for result, expected in zip(results, outputs, strict=False):
            _compare(model, engine.name, result.ravel(), expected.numpy().ravel())


def _compare(model: Model, engine: str, result: Samples, expected: Samples) -> None:
    error = result - expected
    # In an 8-bit model, the last bit of a float can tip a value into the next step.
    if db := QUANTISED_TOLERANCE_DB if is_quantised(model) else model.tolerance_db:
        size, unit, allowed = (
            np.linalg.norm(error) / np.linalg.norm(expected),
            "RMS",
            10 ** (-db / 20),
        )
    else:
        size, unit, allowed = np.abs(error).max() / np.abs(expected).max(), "peak", TOLERANCE
    if not size <= allowed:
        raise UserError(
            f"On the {engine} engine the exported model differs from PyTorch by "
            f"{size:.1e} of the {unit}, and {allowed:.0e} is allowed, so no file was written. "
            "Every layer must be causal and keep what it remembers in the State."
        )


def _test_arrivals(size: int) -> Arrivals:
    """Faint noise that is absent at the start, as on any link, and for a while later on."""
    values = 0.05 * np.random.default_rng(1).standard_normal((CHECK_HOPS, size), np.float32)
    present = np.arange(CHECK_HOPS)[:, None] % 200 >= 20
    return Arrivals(values, present.astype(np.float32))


def _test_signal(length: int, channels: int) -> Samples:
    """A gliding, pulsing buzz in noise, with digital silence at the start and in the middle."""
    time = np.arange(length)[:, None] / RATE
    phase = 140 * time + 10 * np.sin(5 * time)
    buzz = (phase % 1 - 0.5) * np.maximum(np.sin(12 * time), 0)
    signal = 0.3 * buzz + 0.02 * np.random.default_rng(0).standard_normal((length, channels))
    signal[: length // 20] = signal[length // 2 : 2 * length // 3] = 0
    return np.asarray(signal, np.float32)
