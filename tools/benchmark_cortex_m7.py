"""Export a model, run it on an emulated Cortex-M7, and print its flash, RAM and instructions.

Needs Debian's gcc-arm-none-eabi, libnewlib-arm-none-eabi and qemu-system-arm.
"""

import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np

from se_core import Enhancer, pretrained
from se_core.runtime.engine import Samples
from se_core.runtime.timing import noise

SOURCES = Path(__file__).with_name("benchmarks")
COMPILE = [
    "arm-none-eabi-gcc",
    *("-mcpu=cortex-m7", "-mfpu=fpv5-sp-d16", "-mfloat-abi=hard"),
    *("-O2", "-Wall", "-Wextra", "-Werror", "-I."),
]
LINK = ["--specs=rdimon.specs", "-T", str(SOURCES / "cortex_m7.ld")]
EMULATE = [
    "qemu-system-arm",
    *("-machine", "mps2-an500", "-semihosting", "-icount", "shift=0"),
    *("-display", "none", "-monitor", "none", "-serial", "none", "-nic", "none"),
]


@dataclass
class Cost:
    """In bytes, but for `instructions`, which is the most that one hop took."""

    flash: int
    state: int
    stack: int
    instructions: int


def emulate(folder: Path, samples: Samples) -> tuple[Samples, Cost]:
    """Run whole hops through the C in `folder`, which was exported with the prefix "model"."""

    def call(*command: str) -> str:
        return subprocess.check_output(command, cwd=folder, text=True, timeout=300)

    call(*COMPILE, "-c", "model.c")
    program = [str(SOURCES / "cortex_m7.c"), "model.o", "model_self_test.c"]
    call(*COMPILE, *LINK, *program, "-o", "firmware.elf")
    flash = int(call("arm-none-eabi-size", "model.o").splitlines()[1].split()[0])

    samples.tofile(folder / "input.f32")
    counts = json.loads(call(*EMULATE, "-kernel", "firmware.elf"))
    return np.fromfile(folder / "output.f32", np.float32), Cost(flash, **counts)


@click.command(help=__doc__)
@click.option("--model", default=pretrained.DEFAULT, show_default=True)
def main(model: str) -> None:
    engine = Enhancer.load(model).engine
    samples = noise(50 * engine.info.hop, len(engine.info.inputs))
    with tempfile.TemporaryDirectory() as folder:
        export = [sys.executable, "-m", "se_core.cli", "export", model, folder, "--prefix", "model"]
        subprocess.run(export, check=True, stdout=subprocess.DEVNULL)
        output, cost = emulate(Path(folder), samples)
    desktop = engine.start(floor=0).run(samples).ravel()
    print(f"Flash         {cost.flash:,} bytes")
    print(f"RAM           {cost.state:,} bytes of state and {cost.stack:,} of stack")
    print(f"Instructions  {cost.instructions:,} a hop at most")
    print(f"Difference    {np.abs(output - desktop).max() / np.abs(desktop).max():.0e} of the peak")


if __name__ == "__main__":
    main()
