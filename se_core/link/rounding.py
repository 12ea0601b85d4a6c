"""Values in [-1, 1] as the integers that travel."""

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float32]


def wire_type(bits: int) -> np.dtype[np.signedinteger]:
    return np.dtype("<i1" if bits <= 8 else "<i2")


def rounded(values: Values, bits: int) -> Values:
    """What the other end will see."""
    return _whole(values, bits) / np.float32(2 ** (bits - 1))


def encode(values: Values, bits: int) -> bytes:
    """Rounding never gives the lowest integer, so that stands for NaN."""
    codes: Values = np.fmax(_whole(values, bits), -(2 ** (bits - 1)))
    return codes.astype(wire_type(bits)).tobytes()


def decode(data: bytes, bits: int) -> Values:
    values = np.frombuffer(data, wire_type(bits)) * np.float32(2 ** (1 - bits))
    return np.where(np.abs(values) < 1, values, np.float32("nan"))


def _whole(values: Values, bits: int) -> Values:
    scale = 2 ** (bits - 1)
    whole: Values = np.minimum(np.maximum(np.rint(values * scale), 1 - scale), scale - 1)
    return whole
