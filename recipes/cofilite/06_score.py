"""Stage 6: score the model files on the test pairs, beside the unprocessed input."""

from pathlib import Path

from se_core.config import Config
from se_core.data.corpora import find_test_pairs
from se_core.errors import UserError
from se_core.scoring.folders import score_folders
from se_core.scoring.report import write_report
from se_core.scoring.table import print_scores
from se_core.stages import stage
from se_core.stages.evaluate import enhance_folder


@stage(
    settings=["name", "score", "data.test"],
    sources=["data.test"],
    reads=["model*.onnx", "data/test"],
    writes=["enhanced", "scores.json", "report.html"],
)
def main(config: Config, exp: Path) -> None:
    """Write enhanced/, scores.json and report.html."""
    clean, noisy = find_test_pairs(Path(config.data.test or exp / "data/test"))
    files = {config.name: "model.onnx", f"{config.name}-int8": "model.int8.onnx"}
    systems = {
        name: enhance_folder(exp / file, noisy, exp / "enhanced" / Path(file).stem)
        for name, file in files.items()
        if (exp / file).exists()
    }

    scores = score_folders(systems, clean, noisy, config.score.metrics, config.score.workers)
    scores.write_json(exp / "scores.json")
    log = exp / "train/logs/metrics.csv"
    write_report(scores, exp / "report.html", log if log.exists() else None, config.name)
    print_scores(scores)
    if scores.problems:
        raise UserError("Some test files could not be scored. Repair or remove those named above.")


if __name__ == "__main__":
    main()
