"""A model as a folder of C, for firmware and for programs in other languages."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx

from se_core.compiler.graph import Products, Tensor
from se_core.compiler.program import WIDTHS, Program, arithmetic_source, read_template, render
from se_core.compiler.streaming import check_tiny, compile_streaming
from se_core.compiler.tables import float_literal, initialiser
from se_core.errors import UserError
from se_core.model_file import ModelInfo

# Runs the model on samples with a floor, and with the received values and their flags if any.
Reference = Callable[[Tensor, float, tuple[Tensor, Tensor] | None], Tensor]

PREFIX_PATTERN = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
# The files would hide a header that the C includes, or be taken for another model's.
TAKEN_PREFIX = re.compile("float|math|stddef|stdint|stdio|stdlib|string|.*_(example|self_test)")
CODE_BYTES_PER_VALUE, CODE_BYTES_PER_LOOP = 6, 50  # measured on a Cortex-M7 with GCC at -O2

TEST_HOPS = 12  # beyond those that the model holds back
TEST_HOPS_ALONE = 3  # before anything is received
TEST_LIMIT_DB = 20.0
TEST_TOLERANCE = 1e-4  # of the output's peak
ARRAY_TOLERANCE = 1e-2  # for several microphones, as a spatial filter magnifies the last bits
ROUNDING_TOLERANCE = 3e-2  # for a quantised model, where a last bit can tip a value by a whole step


@dataclass(frozen=True)
class Firmware:
    """The sizes are in bytes, for a processor without vectors."""

    files: dict[str, str]  # name to text
    tables: int
    estimated_code: int
    state: int
    products: Products


def is_valid_prefix(prefix: str) -> bool:
    return bool(PREFIX_PATTERN.fullmatch(prefix)) and not TAKEN_PREFIX.fullmatch(prefix.lower())


def default_prefix(name: str) -> str:
    prefix = re.sub(r"[^A-Za-z0-9]+", "_", name)[:64]
    return prefix if is_valid_prefix(prefix) else "model"


def make_firmware(
    model: onnx.ModelProto, info: ModelInfo, prefix: str, reference: Reference
) -> Firmware:
    if not is_valid_prefix(prefix):
        raise UserError(
            f"The prefix is {prefix!r}. It becomes part of C names and file names, so give a "
            "letter followed by up to 63 letters, digits and underscores. It must not be the name "
            "of a standard header, or end in _example or _self_test."
        )
    check_tiny(info)
    programs = {lanes: compile_streaming(model, lanes) for lanes in WIDTHS}
    plain = programs[1]
    names = {"prefix": prefix, "PREFIX": prefix.upper(), **port_names(info)}
    header = render(
        "firmware/model.h",
        **names,
        rate=info.rate,
        hop=info.hop,
        delay=info.delay,
        inputs=len(info.inputs),
        outputs=len(info.outputs),
        plain_memory=plain.memory,
        largest_memory=max(program.memory for program in programs.values()),
    )
    source = render(
        "firmware/model.c",
        **names,
        vector_header=arithmetic_source(),
        variants="\n".join(variant(program) for program in programs.values()),
    )
    tolerance = relative_tolerance(model, info)
    files = {
        f"{prefix}.h": header,
        f"{prefix}.c": source,
        f"{prefix}_self_test.c": self_test(info, reference, tolerance, names),
        f"{prefix}_example.c": render("firmware/model_example.c", **names, rate=info.rate),
        "Makefile": read_template("firmware/Makefile"),
    }
    return Firmware(
        files,
        tables=plain.table_bytes,
        estimated_code=estimate_code_bytes(plain),
        state=plain.memory * np.float32().nbytes,
        products=plain.products,
    )


def estimate_code_bytes(program: Program) -> int:
    values, loops = program.source.count("vec "), program.source.count("for (")
    return CODE_BYTES_PER_VALUE * values + CODE_BYTES_PER_LOOP * loops


def relative_tolerance(model: onnx.ModelProto, info: ModelInfo) -> float:
    if any(node.op_type == "QuantizeLinear" for node in model.graph.node):
        return ROUNDING_TOLERANCE
    return ARRAY_TOLERANCE if len(info.inputs) > 1 else TEST_TOLERANCE


def port_names(info: ModelInfo) -> dict[str, str]:
    """What the templates say of the ports. One that the model lacks has the size 0."""
    names = {"link_delay": str(info.receives.delay if info.receives else 0)}
    for name, port in (("received", info.receives), ("sent", info.sends)):
        size, bits = (port.size, port.bits) if port else (0, 8)
        names[name], names[f"{name}_bits"] = str(size), str(bits)
        names[f"{name}_type"] = "int8_t" if bits <= 8 else "int16_t"
    return names


def variant(program: Program) -> str:
    spans = program.inputs | program.outputs  # whose names are ours: see `check_signature`
    places = ", ".join(f"{name.upper()} = {span.start}" for name, span in spans.items())
    return render(
        "firmware/variant.c",
        lanes=program.lanes,
        places=places,
        weights=initialiser(program.weights),
        bytes=initialiser(program.bytes),
        program=program.source,
    )


def self_test(
    info: ModelInfo, reference: Reference, tolerance: float, names: dict[str, str]
) -> str:
    hops = TEST_HOPS + max(info.delay // info.hop - 1, 0)
    samples = vowel_in_noise(hops * info.hop, len(info.inputs), info.rate)
    codes, arrivals = np.zeros(0, int), None
    if port := info.receives:
        scale = 2 ** (port.bits - 1)
        codes = np.random.default_rng(1).integers(-scale // 16, scale // 16, (hops, port.size))
        arrivals = codes / scale, np.arange(hops)[:, None] >= TEST_HOPS_ALONE
    expected = reference(samples, 10 ** (-TEST_LIMIT_DB / 20), arrivals)
    if not np.isfinite(expected).all():
        raise UserError(f"{info.name} gives NaN or infinity on plain audio. Export it again.")
    return render(
        "firmware/model_self_test.c",
        **names,
        hops=hops,
        hops_alone=TEST_HOPS_ALONE,
        codes=initialiser(codes),
        limit_db=float_literal(TEST_LIMIT_DB),
        tolerance=float_literal(tolerance * np.abs(expected).max()),
        inputs=initialiser(samples),
        expected=initialiser(expected),
    )


def vowel_in_noise(length: int, channels: int, rate: int) -> Tensor:
    """A swelling sawtooth that rises in pitch, so that a model both passes and suppresses."""
    phase = np.cumsum(np.linspace(120, 180, length)) / rate
    vowel = np.linspace(0, 0.6, length) * (phase % 1 - 0.5)
    noise = np.random.default_rng(0).normal(0, 0.02, (length, channels))
    signal: Tensor = (vowel[:, None] + noise).astype(np.float32)
    return signal
