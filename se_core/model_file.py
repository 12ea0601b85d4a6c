"""The model file: an ONNX graph for one hop, and the description that travels inside it.

Inputs, all float32 and in this order:
    samples      (hop, input channels), full scale at 1
    floor        (1,), the share of the input that is mixed back in; 0 suppresses freely
    received     (size,), from the partner; only with a receiving port, as is the next
    present      (1,), 1 if those values arrived and 0 if they did not
    state_0 ...  zeros at the start of a stream
Outputs:
    enhanced     (hop, output channels), `delay` samples behind the input
    sent         (size,), for the partner; only with a sending port
    next_state_0 ...  the state for the next hop, in the same order
"""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self, get_args, get_origin, get_type_hints

from se_core.errors import UserError, check_version

FORMAT_VERSION = 2  # which added ports; a file without any is still written as version 1
METADATA_KEY = "se_core"
RATE = 16_000  # Hz; every recipe trains at this rate
LOUDEST_SAMPLE = 1e6  # 120 dB over full scale; anything beyond it is not audio

SAMPLES, FLOOR, ENHANCED = "samples", "floor", "enhanced"
RECEIVED, PRESENT, SENT = "received", "present", "sent"
STATE_PREFIX, NEXT_STATE_PREFIX = "state_", "next_state_"


@dataclass(frozen=True)
class Port:
    """A side input or output that links the model to a partner, such as the other ear."""

    name: str
    shape: list[int]
    bits: int  # to which the carrier rounds the values, which lie in [-1, 1]
    delay: int  # hops between the sender's output and the receiver's input
    present: str  # the input that tells whether the values arrived; empty if the port sends
    partner: str  # the id of the model that must be at the other end; empty if it is not fixed

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class ModelInfo:
    """What a program needs to know to run a model file."""

    name: str
    id: str  # a hash of the weights
    rate: int  # Hz
    hop: int  # samples in and out for each run of the graph
    delay: int  # samples by which the output lags the input
    latency: int  # samples from an input sample to its output at worst, the wait for a hop included
    inputs: list[str]  # channel names; a model with one input takes any number of channels
    outputs: list[str]
    references: list[int]  # for each output, the input channel that it is aligned with
    parameters: int
    macs_per_hop: int
    ports: list[Port] = field(default_factory=list)
    provenance: dict[str, Any] = field(default_factory=dict)

    @property
    def macs_per_second(self) -> float:
        return self.macs_per_hop * self.rate / self.hop

    @property
    def receives(self) -> Port | None:
        return next((port for port in self.ports if port.present), None)

    @property
    def sends(self) -> Port | None:
        return next((port for port in self.ports if not port.present), None)

    def to_metadata(self) -> dict[str, str]:
        version = FORMAT_VERSION if self.ports else 1
        return {METADATA_KEY: json.dumps({"format_version": version, **asdict(self)})}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str], source: str) -> Self:
        """Read an ONNX file's metadata. `source` names the file in errors."""
        if METADATA_KEY not in metadata:
            raise UserError(
                f"{source} is an ONNX file but not an se-core model. "
                "Use the model.onnx of an experiment, or a name from `se models`."
            )
        try:
            fields = json.loads(metadata[METADATA_KEY])
            check_version(source, fields.pop("format_version"), FORMAT_VERSION)
            ports = [Port(**port) for port in fields.pop("ports")]
            info = cls(**fields, ports=ports)
            _check_types(info)
            for port in ports:
                _check_types(port)
            return info
        except (json.JSONDecodeError, AttributeError, KeyError, TypeError) as error:
            raise UserError(
                f"{source} has a damaged description ({error}). Export the model again."
            ) from error


def _check_types(record: ModelInfo | Port) -> None:
    for name, kind in get_type_hints(type(record)).items():
        value = getattr(record, name)
        fits = isinstance(value, get_origin(kind) or kind)
        if fits and isinstance(value, list):
            fits = all(isinstance(item, get_args(kind)) for item in value)
        if not fits:
            raise TypeError(f"{name} is {value!r:.40}")
