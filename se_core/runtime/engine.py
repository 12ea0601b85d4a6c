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
