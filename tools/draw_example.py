"""Draw the README's picture: a sentence of the demo corpus in noise, before and after.

python tools/draw_example.py
"""

import io
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from se_core import Enhancer, pretrained
from se_core.scoring.charts import GREY
from se_core.scoring.signals import RATE, power_spectrogram, read
from se_core.stages.settings import DEMO_CORPUS

PICTURE = Path(__file__).parents[1] / "docs/before-and-after.png"
SPEECH = DEMO_CORPUS / "speech/test/cori100/cori100_4.opus"
NOISE = DEMO_CORPUS / "noise/test/traffic/traffic_test0.opus"
SECONDS, SNR_DB, SHOWN_RANGE_DB = 4, 0, 65


def main() -> None:
    speech, noise = (read(path)[0, : SECONDS * RATE] for path in (SPEECH, NOISE))
    noisy = 0.3 * (speech + noise * speech.std() / noise.std() * 10 ** (-SNR_DB / 20))
    signals = {
        f"Synthetic speech and noise at {SNR_DB} dB SNR": noisy,
        f"After {pretrained.DEFAULT}": Enhancer.load().enhance(noisy, RATE),
    }
    images = [10 * np.log10(power_spectrogram(x, 512, 128).T + 1e-20) for x in signals.values()]
    top = images[0].max()

    figure = Figure(figsize=(8.8, 2.3), layout="constrained")
    for axes, title, image in zip(figure.subplots(1, 2, sharey=True), signals, images, strict=True):
        limits = {"vmin": top - SHOWN_RANGE_DB, "vmax": top, "extent": (0, SECONDS, 0, 8)}
        axes.imshow(image, "magma", aspect="auto", origin="lower", **limits)
        axes.set_title(title, color=GREY, fontsize=11)
        axes.set_xticks(range(SECONDS + 1), [f"{s} s" for s in range(SECONDS + 1)])
        axes.set_yticks([4, 8], ["4 kHz", "8 kHz"])
        axes.tick_params(colors=GREY, labelsize=9, length=0)
        axes.set_frame_on(False)

    full_colour = io.BytesIO()
    figure.savefig(full_colour, dpi=100, transparent=True)
    Image.open(full_colour).quantize(128).save(PICTURE, optimize=True)


if __name__ == "__main__":
    main()
