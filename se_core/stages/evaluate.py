"""The body of every recipe's stage 06: enhance the test sets, score them and write the report."""

import logging
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import soundfile

from se_core.config import Config, ScoreConfig
from se_core.data import binaurec
from se_core.data.corpora import find_test_pairs
from se_core.errors import UserError
from se_core.runtime.batch import Batch, plan
from se_core.runtime.enhancer import Enhancer
from se_core.scoring.folders import score_folders
from se_core.scoring.metrics import choose_metrics
from se_core.scoring.pairing import pair_folders
from se_core.scoring.report import write_report
from se_core.scoring.scores import Scores
from se_core.scoring.signals import RATE, Signal, read
from se_core.scoring.table import print_scores
from se_core.stages.stage import Stage, Work, stage

# From a noisy clip, and the clean one for oracles, to an estimate or to several by name.
# All are (channels, samples) at 16 kHz.
Estimator = Callable[[Signal, Signal], Signal | Mapping[str, Signal]]
Systems = Mapping[str, Path | Estimator]  # a path is a model file

log = logging.getLogger(__name__)


def scoring_stage(
    settings: Sequence[str] = (), reads: Sequence[str] = ()
) -> Callable[[Work], Stage]:
    """`@stage` with what `score_experiment` depends on, and whatever else the recipe names."""
    return stage(
        settings=["name", "score", "data.test", *settings],
        sources=["data.test"],
        reads=["model*.onnx", "data/*test*", *reads],
        writes=["enhanced", "scores.json", "report.html"],
    )


def model_files(config: Config, exp: Path) -> dict[str, Path]:
    """The float model and, if there is one, the 8-bit model."""
    files = {config.name: exp / "model.onnx", f"{config.name}-int8": exp / "model.int8.onnx"}
    return {name: path for name, path in files.items() if path.exists()}


def score_experiment(
    config: Config, exp: Path, systems: Systems, details: Systems | None = None
) -> None:
    """Write enhanced/, scores.json and report.html. `details` meet only the main test set."""
    main, others = _test_sets(config, exp)
    output = exp / "enhanced"
    if output.exists():
        shutil.rmtree(output)
    if binaurec.is_binaurec(main):
        binaurec.write_pairs(main, output / "binaurec_pairs")
        main = output / "binaurec_pairs"
    scores = score_test_set({**systems, **(details or {})}, main, output, config.score)
    print_scores(scores)

    more = {}
    for name, folder in others.items():
        log.info("The test set %s:", name)
        more[name] = score_test_set(systems, folder, output / "more_tests" / name, config.score)
        print_scores(more[name])

    scores = replace(scores, more_tests=more)
    scores.write_json(exp / "scores.json")
    curves = exp / "train/logs/metrics.csv"
    write_report(scores, exp / "report.html", curves if curves.exists() else None, config.name)
    if any(each.problems for each in (scores, *more.values())):
        raise UserError("Some test files could not be scored. Repair or remove those named above.")


def _test_sets(config: Config, exp: Path) -> tuple[Path, dict[str, Path]]:
    """The main one, and the others by name. An outside set takes the place of the recipe's own."""
    main = exp / "data/test"
    others = {folder.name: folder for folder in sorted(exp.glob("data/more_tests/[!.]*"))}
    if config.data.test:
        main, others = Path(config.data.test), {"test": main, **others}

    chosen = list(others) if config.score.more_tests is None else config.score.more_tests
    if unknown := [name for name in chosen if name not in others]:
        raise UserError(f"score.more_tests names {unknown[0]}. Choose from {list(others)}.")
    return main, {name: others[name] for name in chosen}


def score_test_set(systems: Systems, test: Path, output: Path, config: ScoreConfig) -> Scores:
    """Score on a folder with clean/ and noisy/. Each system's audio is left below `output`."""
    metrics = choose_metrics(config.metrics)
    clean, noisy = find_test_pairs(test)
    folders: dict[str, Path] = {}
    references: list[int] | None = None
    for name, system in systems.items():
        if isinstance(system, Path):
            folders[name] = enhance_folder(system, noisy, _folder_for(name, output), config.workers)
            info = Enhancer.load(system).info
            references = info.references if len(info.inputs) > 1 else references
        else:
            folders |= _estimate_folder(name, system, clean, noisy, output)
    return score_folders(folders, clean, noisy, metrics, config.workers, references)


def _folder_for(system: str, output: Path) -> Path:
    """A slash in the name must not lead elsewhere."""
    return output / quote(system, safe=" ")


def enhance_folder(model: Path, noisy: Path, output: Path, threads: int | None = None) -> Path:
    """Replace the folder `output` by what `se enhance` would write, and return it."""
    if output.exists():
        shutil.rmtree(output)
    batch = Batch(Enhancer.load(model), overwrite=False, on_progress=lambda _: None)
    for outcome in batch.run(plan(noisy, output, True, ".wav"), threads or os.cpu_count() or 1):
        if outcome.error:
            raise UserError(outcome.error)
    return output


def _estimate_folder(
    name: str, estimator: Estimator, clean: Path, noisy: Path, output: Path
) -> dict[str, Path]:
    """Write a folder for each of the function's estimates."""
    folders = {}
    for file, paths in pair_folders([noisy, clean]).groups.items():
        result = estimator(*map(read, paths))
        parts = result if isinstance(result, Mapping) else {"": result}
        for part, estimate in parts.items():
            system = f"{name} {part}".strip()
            folders[system] = _folder_for(system, output)
            path = (folders[system] / file).with_suffix(".wav")
            path.parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(path, estimate.T, RATE, "FLOAT")
    return folders
