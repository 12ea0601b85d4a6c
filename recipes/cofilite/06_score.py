"""Stage 6: score the model files on the test pairs, beside the unprocessed input."""

from pathlib import Path

from se_core.config import Config
from se_core.stages.evaluate import model_files, score_experiment, scoring_stage


@scoring_stage()
def main(config: Config, exp: Path) -> None:
    """Write enhanced/, scores.json and report.html."""
    score_experiment(config, exp, model_files(config, exp))


if __name__ == "__main__":
    main()
