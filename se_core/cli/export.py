"""`se export`: a model as C, or as its ONNX file."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import click

from se_core import pretrained
from se_core.cli import options
from se_core.errors import UserError
from se_core.files import replacing
from se_core.model_file import ModelInfo

if TYPE_CHECKING:
    from se_core.compiler.firmware import Firmware


@click.command()
@click.argument("model")
@click.argument("out", type=options.PATH)
@click.option(
    "--format",
    type=click.Choice(["c", "onnx"]),
    help="By default onnx if OUT ends in .onnx, and else c.",
)
@click.option("--prefix", help="Begins every C name. By default the model's name.")
@click.option("--overwrite", is_flag=True, help="Replace files that exist.")
def export(model: str, out: Path, format: str | None, prefix: str | None, overwrite: bool) -> None:
    """Write a model as dependency-free C, or as an ONNX file.

    MODEL is a name from `se models`, NAME/ear for one ear of a binaural model, or a model file.
    OUT is a folder for C, and a file or a folder for ONNX.
    """
    from se_core.compiler.firmware import default_prefix, make_firmware
    from se_core.compiler.streaming import read_model
    from se_core.runtime.engine import Arrivals, Samples
    from se_core.runtime.onnx_engine import OnnxEngine

    path = pretrained.locate(model)
    data = path.read_bytes()
    graph, info = read_model(data, str(path))
    names_a_file = out.suffix.lower() == ".onnx"
    is_onnx = format == "onnx" or (format is None and names_a_file)
    folder = out.parent if is_onnx and names_a_file else out
    if folder.is_file():
        raise UserError(f"{folder} is a file, and a folder is needed there. Choose another place.")
    if is_onnx:
        if prefix is not None:
            raise UserError("--prefix is only for C. Leave it out, or pass --format c.")
        target = out if names_a_file else out / "model.onnx"
        write_all({target: data}, overwrite)
        print(f"Wrote {target} ({len(data):,} bytes)")
        return

    engine = OnnxEngine(path)

    def reference(samples: Samples, floor: float, port: tuple[Samples, Samples] | None) -> Samples:
        return engine.start(floor).exchange(samples, port and Arrivals(*port))[0]

    prefix = default_prefix(info.name) if prefix is None else prefix
    firmware = make_firmware(graph, info, prefix, reference)
    write_all({out / name: text.encode() for name, text in firmware.files.items()}, overwrite)
    print(f"Wrote {', '.join(firmware.files)} in {out}")
    print(f"Channels in: {', '.join(info.inputs)}. Out: {', '.join(info.outputs)}.")
    print_costs(firmware, info)


def print_costs(firmware: "Firmware", info: ModelInfo) -> None:
    flash = round(firmware.tables + firmware.estimated_code, -3)
    print(
        "On a microcontroller, which needs a floating-point unit:\n"
        f"  Flash  about {flash:,} bytes, of which {firmware.tables:,} are weights and tables\n"
        f"  RAM    {firmware.state:,} bytes for each stream, and the stack\n"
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
    # Files that are right already keep their dates, so that `make` does not build them again.
    new = [path for path, data in files.items() if not path.exists() or path.read_bytes() != data]
    replaced = [path for path in new if path.exists()]
    if replaced and not overwrite:
        raise UserError(
            f"This would replace {', '.join(map(str, replaced))}. "
            "Choose another place, or pass --overwrite."
        )
    for path in new:
        with replacing(path) as temporary:
            temporary.write_bytes(files[path])
