"""Stage 6: score the model files at each ear, and then the parts that make up their output."""

from pathlib import Path

from se_core.config import Config
from se_core.stages.dissection import Dissection
from se_core.stages.evaluate import model_files, score_experiment, scoring_stage


@scoring_stage(reads=["distill/best.safetensors", "quantize/best.safetensors"])
def main(config: Config, exp: Path) -> None:
    """Write enhanced/, scores.json and report.html."""
    model = Dissection(exp / "distill/best.safetensors")
    details = {
        f"{config.name} link down": model.link_down,
        "causal": model.causal,
        "whole-clip": model.whole_clip,
        "oracle": model.oracle,
    }
    if (exp / "model.int8.onnx").exists():
        details["int8 causal"] = Dissection(exp / "quantize/best.safetensors").causal
    score_experiment(config, exp, model_files(config, exp), details)


if __name__ == "__main__":
    main()
