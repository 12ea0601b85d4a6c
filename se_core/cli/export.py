"""`se export`: a model as C, or as its ONNX file."""

from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from se_core import pretrained
from se_core.cli.options import MODEL_HELP
from se_core.errors import UserError
from se_core.files import replacing


class Format(StrEnum):
    c = "c"
    onnx = "onnx"


def export(
    model: Annotated[str, typer.Argument(help=MODEL_HELP)],
    out: Annotated[Path, typer.Argument(help="A folder for C; a file or a folder for ONNX.")],
    format: Annotated[
        Format | None, typer.Option(help="By default onnx if OUT ends in .onnx, and else c.")
    ] = None,
    prefix: Annotated[
        str | None, typer.Option(help="Begins every C name. By default the model's name.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace files that exist.")
    ] = False,
) -> None:
    """Write a model as dependency-free C, or as an ONNX file."""
    from se_core.compiler.firmware import default_prefix, make_firmware
    from se_core.compiler.streaming import read_model
    from se_core.runtime.engine import Arrivals, Samples
    from se_core.runtime.onnx_engine import OnnxEngine

    path = pretrained.locate(model)
    data = path.read_bytes()
    graph, info = read_model(data, str(path))
    names_a_file = out.suffix.lower() == ".onnx"
    if format == Format.onnx or (format is None and names_a_file):
        target = out if names_a_file else out / "model.onnx"
        write_all({target: data}, overwrite)
        print(f"Wrote {target} ({kilobytes(len(data))})")
        return

    engine = OnnxEngine(path)

    def reference(samples: Samples, floor: float, port: tuple[Samples, Samples] | None) -> Samples:
        return engine.start(floor).exchange(samples, port and Arrivals(*port))[0]

    prefix = default_prefix(info.name) if prefix is None else prefix
    firmware = make_firmware(graph, info, prefix, reference)
    write_all({out / name: text.encode() for name, text in firmware.files.items()}, overwrite)
    print(
        f"Wrote {', '.join(firmware.files)} in {out}\n"
        f"On a microcontroller, which needs a floating-point unit:\n"
        f"  Flash  about {kilobytes(firmware.tables + firmware.estimated_code)}, "
        f"of which {kilobytes(firmware.tables)} are weights and tables\n"
        f"  RAM    {kilobytes(firmware.state)} for each stream, and the stack\n"
        f"  MACs   {info.macs_per_hop:,} a hop ({info.macs_per_second / 1e6:.1f} M a second), "
        "framing aside"
    )
    products = firmware.products
    if products.in_integers:
        share = products.in_integers / (products.in_integers + products.floats_by_bytes)
        print(
            f"  8-bit  {100 * share:.1f} % of the products with 8-bit weights are in integers, "
            f"{products.in_integers:,} a hop\n"
            f"         {products.in_floats:,} more have float weights, framing included"
        )


def write_all(files: Mapping[Path, bytes], overwrite: bool) -> None:
    """Write nothing if that would replace a file with other contents, such as an edited one."""
    changed = [path for path, data in files.items() if path.exists() and path.read_bytes() != data]
    if changed and not overwrite:
        raise UserError(
            f"This would replace {', '.join(map(str, changed))}. "
            "Choose another place, or pass --overwrite."
        )
    for path, data in files.items():
        with replacing(path) as temporary:
            temporary.write_bytes(data)


def kilobytes(size: int) -> str:
    return f"{size / 1000:.0f} KB"
