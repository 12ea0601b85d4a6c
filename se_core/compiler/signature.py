"""Holding a model file's graph to its description, which sizes buffers and goes into C."""

from se_core.errors import UserError
from se_core.model_file import ENHANCED, FLOOR, SAMPLES, ModelInfo

Signature = list[tuple[str, list[int]]]  # names and shapes


def check_signature(info: ModelInfo, inputs: Signature, outputs: Signature, source: str) -> None:
    numbers = (info.rate, info.hop, info.delay, info.macs_per_hop)
    if not all(type(number) is int and number >= 0 for number in numbers):
        raise UserError(
            f"{source} gives {numbers} as its rate, hop, delay and MACs, which must be whole "
            "numbers. Export the model again."
        )
    found = [*inputs[:2], *outputs[:1]]
    expected = [
        (SAMPLES, [info.hop, len(info.inputs)]),
        (FLOOR, [1]),
        (ENHANCED, [info.hop, len(info.outputs)]),
    ]
    if found != expected or len(inputs[2:]) != len(outputs[1:]):
        raise UserError(
            f"The graph in {source} has {found}, and its description calls for {expected} "
            "and an output for each state. Export the model again."
        )
