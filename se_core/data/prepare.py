"""From a user's folders to shards with an index."""

import logging
from collections.abc import Sequence
from pathlib import Path

from joblib import Parallel, delayed

from se_core.config import DataConfig, as_list
from se_core.data.corpora import Recording, list_pairs, list_recordings
from se_core.data.pieces import with_duration
from se_core.data.sharding import Job, Receipt, plan_recordings, plan_rooms, run_job
from se_core.data.shards import Index, Store
from se_core.data.splits import SPLITS, assign_splits, check_disjoint
from se_core.errors import UserError
from se_core.files import replacing
from se_core.terminal import track

MOST_SKIPPED_SHARE = 0.05

log = logging.getLogger(__name__)


def write_shards(config: DataConfig, store: Store, skipped_list: Path) -> Index:
    """Write this task's shards and return their index. Bad files go on `skipped_list`."""
    corpora, skipped = _list_corpora(config)
    files = len(skipped) + sum(map(len, corpora))
    with Parallel(config.workers or -1, return_as="generator") as parallel:
        jobs: list[Job] = []
        for corpus in corpora:
            recordings = _readable(corpus, parallel, skipped)
            _check_skipped(skipped, files, skipped_list)
            if recordings:
                recordings = assign_splits(recordings, config.held_out_share, config.seed)
                jobs += plan_recordings(recordings, config.shard_minutes, config.seed)
        if not config.clean:
            jobs += plan_rooms(config.simulated_rooms, config.seed)
        jobs = jobs[config.task :: config.tasks]
        results = parallel(delayed(run_job)(store, job) for job in jobs)
        receipts = list(track(results, "Writing shards", len(jobs)))

    skipped += [reason for receipt in receipts for reason in receipt.skipped.values()]
    _check_skipped(skipped, files, skipped_list)
    if skipped:
        log.warning(
            "Skipped %d of %d files. %s has the reasons.", len(skipped), files, skipped_list
        )
    _check_sounds(receipts)
    return Index([receipt.shard for receipt in receipts if receipt.shard.pieces])


def _list_corpora(config: DataConfig) -> tuple[list[list[Recording]], list[str]]:
    """One list of recordings for each kind, and the reasons for files that are left out."""
    if config.clean or config.noisy:
        pairs, unpaired = list_pairs(_paths(config.clean), _paths(config.noisy))
        return [pairs], [f"{path} has no partner." for path in unpaired]
    if not config.speech or not config.noise:
        raise UserError(
            "This config names no corpus. Add data.speech=FOLDER data.noise=FOLDER, "
            "or data.clean=FOLDER data.noisy=FOLDER for ready-made pairs."
        )
    sources = {"speech": config.speech, "noise": config.noise, "response": config.responses}
    corpora = []
    for kind, value in sources.items():
        if paths := _paths(value):
            corpora.append(list_recordings(kind, paths))
            log.info("%s: %d files in %s", kind, len(corpora[-1]), ", ".join(map(str, paths)))
    return corpora, []


def _paths(value: str | list[str] | None) -> list[Path]:
    return [Path(item) for item in as_list(value)]


def _readable(corpus: list[Recording], parallel: Parallel, skipped: list[str]) -> list[Recording]:
    """The recordings that open, with their durations. The others are added to `skipped`."""
    results = list(parallel(map(delayed(with_duration), corpus)))
    skipped += [result for result in results if isinstance(result, str)]
    return [result for result in results if isinstance(result, Recording)]


def _check_skipped(reasons: Sequence[str], files: int, path: Path) -> None:
    with replacing(path) as temporary:
        text = "".join(f"{reason}\n" for reason in reasons)
        temporary.write_text(text, encoding="utf-8", errors="backslashreplace")
    if len(reasons) > MOST_SKIPPED_SHARE * files:
        raise UserError(
            f"{len(reasons)} of {files} files cannot be used, which is more than "
            f"{MOST_SKIPPED_SHARE:.0%}. {path} lists them all. The first: {reasons[0]}"
        )


def _check_sounds(receipts: Sequence[Receipt]) -> None:
    """Catch a recording that was copied into another split under another name."""
    check_disjoint(
        (f"The audio with the hash {sound}", receipt.shard.split, name)
        for receipt in receipts
        for name, sound in receipt.sounds.items()
    )


def check_complete(index: Index) -> None:
    """Every split needs something to mix, even after bad files were left out."""
    kinds = {shard.kind for shard in index.shards}
    for kind in ["pair"] if "pair" in kinds else ["speech", "noise"]:
        for split in SPLITS:
            if not index.select(kind, split):
                raise UserError(f"No usable {kind} is left for {split}. Remove the skipped files.")


def finish(index: Index, folder: Path) -> None:
    """Write the index, delete the experiment's shards that it no longer lists, and sum up."""
    index.write(folder / "index.json")
    listed = {shard.file for shard in index.shards}
    for path in folder.glob("shards/*.tar"):
        if path.name not in listed:
            path.unlink()

    for kind in dict.fromkeys(shard.kind for shard in index.shards):
        amounts = []
        for split in SPLITS:
            shards = index.select(kind, split)
            if kind == "response":
                amounts.append(f"{split} {sum(shard.pieces for shard in shards)}")
            else:
                amounts.append(f"{split} {sum(shard.seconds for shard in shards) / 60:,.1f} min")
        log.info("%s: %s", kind, ", ".join(amounts))
