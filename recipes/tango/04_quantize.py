"""Stage 4: make the 8-bit model, and train it if `quantize.mode` says so."""

from pathlib import Path

from se_core.config import Config
from se_core.stages import stage, steps


@stage(
    settings=["quantize", "train", "data.mixing", "data.scene"],
    sources=["quantize.teacher"],
    reads=["distill/best.safetensors", "data/index.json", "data/valid"],
    writes=["quantize/best.safetensors"],
    local_code=True,
    keeps="quantize",
)
def main(config: Config, exp: Path) -> None:
    """Write quantize/best.safetensors."""
    steps.quantize(exp / "distill/best.safetensors", config, exp / "quantize")


if __name__ == "__main__":
    main()
