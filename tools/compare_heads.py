"""Compare the simulated heads' shadow with that of measured dummy heads, for docs/data.md.

    python tools/compare_heads.py FOLDER... [--sofa FILE]

Each folder holds anechoic responses, left and right, named az045.flac or el+10_az045.flac, with
90 degrees on the left. --sofa writes the first head as a file for `data.scene.sofa`.
"""

import argparse
import re
from pathlib import Path

import numpy as np
import sofar

from se_core.config import SceneConfig
from se_core.data.pieces import read_channels
from se_core.data.scenes import heads, tables
from se_core.data.scenes.heads import HERTZ, Head
from se_core.data.scenes.shoebox import Floats, unit_vectors
from se_core.model_file import RATE
from se_core.runtime.audio import find_audio
from se_core.runtime.engine import Samples

OCTAVES = (500, 1000, 2000, 4000)
AZIMUTHS = (45, 90)
REAR_DEGREES = 10  # 15 mm on an average head
NAME = re.compile(r"(?:el([-+]\d+)_)?az(\d+)")


def read_head(folder: Path) -> tuple[Floats, Samples]:
    """(directions, 2) azimuths and elevations, and (directions, 2 ears, taps)."""
    found = {path: match for path in find_audio(folder) if (match := NAME.fullmatch(path.stem))}
    angles = np.array([[float(match[2]), float(match[1] or 0)] for match in found.values()])
    return angles, np.array([read_channels(path) for path in found])


def differences(hertz: Floats, near: np.ndarray, far: np.ndarray) -> list[float]:
    """The near ear's lead in dB in each octave, and in microseconds from 250 to 750 Hz."""
    bands = [(hertz >= centre / 2**0.5) & (hertz < centre * 2**0.5) for centre in OCTAVES]
    levels = [20 * np.log10(np.linalg.norm(near[x]) / np.linalg.norm(far[x])) for x in bands]
    low = (hertz >= 250) & (hertz <= 750)
    phases = np.unwrap(np.angle(near[low] * far[low].conj()))
    return [*levels, 1e6 * np.mean(phases / (2 * np.pi * hertz[low]))]


def of_measured(folder: Path, azimuth: int) -> list[float]:
    angles, responses = read_head(folder)
    left, right = np.fft.rfft(responses[(angles == [azimuth, 0]).all(axis=1)][0], 4096)
    return differences(np.fft.rfftfreq(4096, 1 / RATE), left, right)


def of_simulated(head: Head, azimuth: int) -> list[float]:
    left, right = head.spectra[head.nearest(unit_vectors(azimuth))][heads.FRONTS]
    return differences(HERTZ, left, right)


def print_table(folders: list[Path]) -> None:
    rng = np.random.default_rng(0)
    varied = [Head.random(SceneConfig(), rng) for _ in range(200)]
    print("| Source | Head |", *(f"{centre} Hz |" for centre in OCTAVES), "Delay, µs |")
    print("| --- " * (3 + len(OCTAVES)) + "|")
    for azimuth in AZIMUTHS:
        rows = {"/".join(x.parts[-2:]): [of_measured(x, azimuth)] for x in folders}
        rows["Sphere"] = [of_simulated(Head.from_table(tables.sphere()), azimuth)]
        spread = np.percentile([of_simulated(head, azimuth) for head in varied], [5, 95], axis=0)
        rows["Varied, 5 to 95 %"] = spread.tolist()
        for name, values in rows.items():
            cells = (" to ".join(f"{x:.0f}" for x in cell) for cell in zip(*values, strict=True))
            print(f"| {azimuth}° | {name} |", *(f"{cell} |" for cell in cells))


def write_sofa(folder: Path, path: Path) -> None:
    """A dummy head has one microphone in each ear. The rear one is that ear, turned back."""
    angles, responses = read_head(folder)
    directions = unit_vectors(*angles.T)

    def turned(degrees: float) -> Samples:
        wanted = unit_vectors(angles[:, 0] + degrees, angles[:, 1])
        return np.asarray(responses[(wanted @ directions.T).argmax(axis=1)])

    left, right = responses.transpose(1, 0, 2)
    rears = turned(-REAR_DEGREES)[:, 0], turned(REAR_DEGREES)[:, 1]
    sofa = sofar.Sofa("GeneralFIR")
    sofa.Data_IR = np.stack([left, rears[0], right, rears[1]], axis=1)
    sofa.Data_SamplingRate, sofa.Data_Delay = RATE, np.zeros((1, 4))
    sofa.ReceiverPosition = np.zeros((4, 3))
    sofa.SourcePosition = np.column_stack([angles, np.ones(len(angles))])
    sofar.write_sofa(str(path), sofa)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--sofa", type=Path)
    arguments = parser.parse_args()
    print_table(arguments.folders)
    if arguments.sofa:
        write_sofa(arguments.folders[0], arguments.sofa)
