"""What the runtime asks of an engine: run a model file on whole hops."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from se_core.model_file import ModelInfo

Samples = NDArray[np.float32]


class Session(Protocol):
    """One stream's state. Sessions of one engine are independent and may run in threads."""

    def run(self, samples: Samples) -> Samples:
        """Take C-contiguous whole hops, (samples, inputs), and return (samples, outputs).

        A model with one channel also takes (samples,) and then returns (samples,).
        """


class Engine(Protocol):
    name: str  # "native" or "onnx"
    info: ModelInfo

    def start(self, floor: float) -> Session:
        """Begin a stream from silence. `floor` is the model file's input of that name."""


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
