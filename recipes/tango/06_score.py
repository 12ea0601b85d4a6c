"""Stage 6: score the model files at each ear, and then the parts that make up their output."""

from pathlib import Path

from se_core.config import Config
from se_core.stages.evaluate import model_files, score_experiment, scoring_stage
from se_core.stages.tango_parts import link_down, parts_of


@scoring_stage(reads=["*.onnx", "distill/best.safetensors", "quantize/best.safetensors"])
def main(config: Config, exp: Path) -> None:
    """Write enhanced/, scores.json and report.html."""
    systems = model_files(config, exp)
    ears = {name: exp / file.name.replace("model", "ear") for name, file in systems.items()}
    details = {f"{name} link down": link_down(ear) for name, ear in ears.items() if ear.exists()}
    for folder in ("distill", "quantize"):
        details |= parts_of(exp / folder / "best.safetensors")
    score_experiment(config, exp, systems, details)


if __name__ == "__main__":
    main()
