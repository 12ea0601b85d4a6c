"""What the runtime asks of an engine: run a model file on whole hops."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from se_core.model_file import ModelInfo

Samples = NDArray[np.float32]


class Arrivals(NamedTuple):
    """What reaches a model's receiving port, with a row for each hop."""

    values: Samples  # (hops, size): what the partner sent `delay` hops earlier
    present: Samples  # (hops, 1): 1 where the values arrived, and 0 where they are to be ignored


class Session(Protocol):
    """One stream's state. Sessions of one engine are independent and may run in threads."""

    def run(self, samples: Samples) -> Samples:
        """Take C-contiguous whole hops, (samples, inputs), and return (samples, outputs).

        A model with one channel also takes (samples,) and then returns (samples,).
        A model with a receiving port gets nothing through it.
        """


class PortSession(Session, Protocol):
    def exchange(self, samples: Samples, arrivals: Arrivals | None) -> tuple[Samples, Samples]:
        """Like `run`, with the model's ports. It also returns what is sent, (hops, size or 0)."""


class Engine(Protocol):
    name: str  # "native" or "onnx"
    info: ModelInfo

    def start(self, floor: float) -> Session:
        """Begin a stream from silence. `floor` is the model file's input of that name."""


class PortEngine(Engine, Protocol):
    """An engine that runs a model file by itself, and leaves the ports to its caller."""

    def start(self, floor: float) -> PortSession: ...


def output_for(samples: Samples, info: ModelInfo) -> Samples:
    """Check that `samples` fits `Session.run`, and return an empty array for the result."""
    inputs, outputs = len(info.inputs), len(info.outputs)
    flat = samples.ndim == 1 and inputs == outputs == 1
    fits = flat or (samples.ndim == 2 and samples.shape[1] == inputs)
    if not fits or len(samples) % info.hop or samples.dtype != np.float32:
        raise ValueError(
            f"Expected float32 of shape (a multiple of {info.hop}, {inputs}), "
            f"got {samples.dtype} of shape {samples.shape}."
        )
    return np.empty(samples.shape if flat else (len(samples), outputs), np.float32)


def sent_for(hops: int, arrivals: Arrivals | None, info: ModelInfo) -> Samples:
    """Check that `arrivals` fits `PortSession.exchange`, and return an empty array to send."""
    if arrivals is not None:
        shapes = arrivals.values.shape, arrivals.present.shape
        expected = info.receives and ((hops, info.receives.size), (hops, 1))
        if shapes != expected:
            raise ValueError(f"Expected arrivals of {expected}, got {shapes}.")
    return np.empty((hops, info.sends.size if info.sends else 0), np.float32)
