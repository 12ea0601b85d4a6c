"""Linked models on whole clips, without a network but with its rounding, delay and losses.

Clips are (samples, channels) at the models' rate, and results are aligned with them. `lost` has
a truth value for each frame sent, and repeats if it is too short.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from se_core.errors import UserError
from se_core.link.protocol import UPLINK_BITS, fits_uplink
from se_core.link.rounding import rounded
from se_core.model_file import ModelInfo, Port
from se_core.runtime.engine import Arrivals, PortEngine, Samples
from se_core.runtime.stream import finite


class Served(NamedTuple):
    enhanced: Samples  # the server's own output
    answers: Samples  # (frames, size), as they reach the edge; NaN for audio that was misheard
    server: ModelInfo


def run_server(server: PortEngine, noisy: Samples, rounding: bool = True) -> Served:
    """The costly half, whose result serves any number of `run_edge`."""
    info, port = server.info, _port(server.info.sends, server.info, "sends")
    samples = _padded(noisy, info)
    heard = rounded(samples, UPLINK_BITS) if rounding else samples
    enhanced, answers = server.start(floor=0).exchange(heard, None)
    if rounding:
        answers = rounded(answers, port.bits)
        misheard = ~fits_uplink(samples.reshape(len(answers), -1))
        answers[misheard] = answers[1:][misheard[:-1]] = np.nan  # a frame spans two hops
    return Served(enhanced[info.delay :][: len(noisy)], answers, info)


def run_edge(edge: PortEngine, noisy: Samples, served: Served, lost: ArrayLike = False) -> Samples:
    port = _port(edge.info.receives, edge.info, "receives")
    if port.partner != served.server.id:
        raise UserError(
            f"{edge.info.name} was trained with the server model {port.partner or '(none)'}, and "
            f"this is {served.server.name} ({served.server.id}). Use the two of one experiment."
        )
    return _run_receiver(edge, noisy, served.answers, lost)


def run_ears(ear: PortEngine, noisy: Samples, lost: ArrayLike = False) -> Samples:
    """(left front, left rear, right front, right rear) to (left, right), by two one-ear streams."""
    port = _port(ear.info.receives, ear.info, "receives")
    left, right = np.split(noisy, 2, axis=1)
    outputs = []
    for own, other in ((left, right), (right, left)):
        sent = rounded(_padded(other, ear.info)[:, 0], port.bits).reshape(-1, port.size)
        outputs.append(_run_receiver(ear, own, sent, lost))
    return np.concatenate(outputs, axis=1)


def _run_receiver(engine: PortEngine, noisy: Samples, sent: Samples, lost: ArrayLike) -> Samples:
    info, port = engine.info, _port(engine.info.receives, engine.info, "receives")
    samples = _padded(noisy, info)
    hops = len(samples) // info.hop
    present = np.isfinite(sent).all(axis=1, keepdims=True)
    present &= ~np.resize(np.asarray(lost, bool), present.shape)
    delayed = (
        np.pad(part, [(port.delay, hops), (0, 0)])[:hops].astype(np.float32)
        for part in (sent, present)
    )
    enhanced, _ = engine.start(floor=0).exchange(samples, Arrivals(*delayed))
    return enhanced[info.delay :][: len(noisy)]


def _padded(noisy: Samples, info: ModelInfo) -> Samples:
    """With enough silence to get all of it back."""
    silence = info.delay + -(len(noisy) + info.delay) % info.hop
    return finite(np.pad(noisy, [(0, silence), (0, 0)]))


def _port(port: Port | None, info: ModelInfo, verb: str) -> Port:
    if port is None:
        raise UserError(f"{info.name} {verb} nothing over a link. Give a model that does.")
    return port
