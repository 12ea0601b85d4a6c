"""Holding a model file's graph to its description, which sizes buffers and goes into C."""

from se_core.errors import UserError
from se_core.model_file import ENHANCED, FLOOR, PRESENT, RECEIVED, SAMPLES, SENT, ModelInfo

Signature = list[tuple[str, list[int]]]  # names and shapes

PORT_BITS = range(2, 17)
LONGEST_DELAY = 60  # seconds


def check_numbers(info: ModelInfo, source: str) -> None:
    numbers = [info.rate, info.hop, info.delay, info.macs_per_hop]
    for port in info.ports:
        numbers += [*port.shape, port.bits, port.delay]
    if not all(type(number) is int and number >= 0 for number in numbers):
        raise UserError(
            f"{source} gives {numbers} as its rate, hop, delay, MACs and ports, which must be "
            "whole numbers. Export the model again."
        )
    if not info.rate or info.delay > LONGEST_DELAY * info.rate:
        raise UserError(
            f"{source} gives a rate of {info.rate} Hz and a delay of {info.delay} samples. The "
            f"rate must be positive and the delay at most {LONGEST_DELAY} s. "
            "Export the model again."
        )
    if not all(port.bits in PORT_BITS for port in info.ports):
        raise UserError(
            f"{source} has ports of {[port.bits for port in info.ports]} bits, and "
            f"{PORT_BITS[0]} to {PORT_BITS[-1]} are supported. Export the model again."
        )


def check_signature(info: ModelInfo, inputs: Signature, outputs: Signature, source: str) -> None:
    check_numbers(info, source)
    takes = [(SAMPLES, [info.hop, len(info.inputs)]), (FLOOR, [1])]
    gives = [(ENHANCED, [info.hop, len(info.outputs)])]
    if info.receives:
        takes += [(RECEIVED, info.receives.shape), (PRESENT, [1])]
    if info.sends:
        gives += [(SENT, info.sends.shape)]
    found, expected = [*inputs[: len(takes)], *outputs[: len(gives)]], [*takes, *gives]
    if found != expected or len(inputs) - len(takes) != len(outputs) - len(gives):
        raise UserError(
            f"The graph in {source} has {found}, and its description calls for {expected} "
            "and an output for each state. Export the model again."
        )
    # The compiler tells ports from states by name, and writes the ports' names into C.
    for name, _ in outputs[len(gives) :]:
        if name in (ENHANCED, SENT):
            raise UserError(
                f"The graph in {source} has a state named {name!r}, which is the name of a port. "
                "Export the model again."
            )
