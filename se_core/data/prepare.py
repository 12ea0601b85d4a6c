"""From a user's folders to shards with an index."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from joblib import Parallel, delayed

from se_core.config import DataConfig, as_list
from se_core.data import fixed
from se_core.data.corpora import Recording, list_pairs, list_recordings
from se_core.data.pieces import with_duration
from se_core.data.sharding import Job, Receipt, plan_recordings, plan_rooms, plan_scenes, run_job
from se_core.data.shards import Index, Store, open_store
from se_core.data.skipped import Skipped
from se_core.data.splits import SPLITS, assign_splits, check_disjoint
from se_core.errors import UserError
from se_core.terminal import track

log = logging.getLogger(__name__)


def prepare_data(config: DataConfig, folder: Path) -> None:
    """Write shards/, index.json, valid/, test/ and, for several microphones, more_tests/."""
    store = open_store(config, folder)
    index = write_shards(config, store, folder / "skipped.txt")
    if config.tasks > 1:
        return  # a last run without data.tasks gathers every task's shards
    check_complete(index)
    if config.scene.layout and not (
        index.select("scene", "train") + index.select("measured", "train")
    ):
        raise UserError("There are no rooms to train in. Set data.simulated_rooms above 0.")
    fixed.write_held_out_sets(folder, store, index, config)
    finish(Index([*index.shards, *fixed.write_training_pairs(store, index, config)]), folder)


def write_shards(config: DataConfig, store: Store, skipped_list: Path) -> Index:
    """Write this task's shards and return their index. Bad files go on `skipped_list`."""
    corpora, unpaired = _list_corpora(config)
    skipped = Skipped(skipped_list if config.tasks == 1 else None, corpora)
    skipped.add("pair", unpaired, were_listed=False)
    with Parallel(config.workers or -1, return_as="generator") as parallel:
        jobs: list[Job] = []
        array_responses: list[Recording] = []
        for corpus in corpora:
            results = list(parallel(map(delayed(with_duration), corpus)))
            skipped.add(corpus[0].kind, [result for result in results if isinstance(result, str)])
            skipped.check()
            readable = [result for result in results if isinstance(result, Recording)]
            if config.scene.layout and corpus[0].kind == "response":
                array_responses = readable
                continue
            recordings = assign_splits(readable, config.held_out_share, config.seed)
            jobs += plan_recordings(recordings, config.shard_minutes, config.seed)
        if config.scene.layout:
            jobs += plan_scenes(config.scene, config.simulated_rooms, array_responses, config.seed)
        elif not config.clean:
            jobs += plan_rooms(config.simulated_rooms, config.seed)
        jobs = jobs[config.task :: config.tasks]
        written = parallel(delayed(run_job)(store, job) for job in jobs)
        receipts = list(track(written, "Writing shards", len(jobs)))

    for receipt in receipts:
        kind = "response" if receipt.shard.kind == "measured" else receipt.shard.kind
        skipped.add(kind, list(receipt.skipped.values()))
    skipped.check()
    skipped.report()
    receipts = _without_copies(store, jobs, receipts)
    check_disjoint(
        (f"The audio with the hash {sound}", receipt.shard.split, name)
        for receipt in receipts
        for name, sound in receipt.sounds.items()
    )
    return Index([receipt.shard for receipt in receipts if receipt.shard.pieces])


def _list_corpora(config: DataConfig) -> tuple[list[list[Recording]], list[str]]:
    """One list of recordings for each kind, and the reasons for files that are left out."""
    if config.clean or config.noisy:
        pairs, unpaired = list_pairs(_paths(config.clean), _paths(config.noisy))
        log.info("pairs: %d. data.speech, data.noise and data.responses are not used.", len(pairs))
        return [pairs], [f"{path} has no partner." for path in unpaired]
    if not config.speech or not config.noise:
        raise UserError(
            "This config names no corpus. Add data.speech=FOLDER data.noise=FOLDER, "
            "or data.clean=FOLDER data.noisy=FOLDER for ready-made pairs."
        )
    sources = {"speech": config.speech, "noise": config.noise, "response": config.responses}
    if config.scene.layout == "head" and sources.pop("response"):
        log.warning(
            "data.responses is not used with a head. Give its responses as data.scene.sofa."
        )
    corpora = []
    for kind, value in sources.items():
        if paths := _paths(value):
            corpora.append(list_recordings(kind, paths))
            log.info("%s: %d files in %s", kind, len(corpora[-1]), ", ".join(map(str, paths)))
    return corpora, []


def _paths(value: str | list[str] | None) -> list[Path]:
    return [Path(item) for item in as_list(value)]


def _without_copies(
    store: Store, jobs: Sequence[Job], receipts: Sequence[Receipt]
) -> list[Receipt]:
    """Where our own cut parted two copies of a recording, write the shard again without one."""
    splits: dict[str, set[str]] = defaultdict(set)
    for job, receipt in zip(jobs, receipts, strict=True):
        # A copy in a split that the user held out is theirs to settle.
        if job.split == "train" or any(item.was_cut for item in job.recordings):
            for sound in receipt.sounds.values():
                splits[sound].add(job.split)

    result = []
    for job, receipt in zip(jobs, receipts, strict=True):
        twice = {name for name, sound in receipt.sounds.items() if len(splits[sound]) > 1}
        kept = [item for item in job.recordings if not (item.was_cut and item.name in twice)]
        if copies := len(job.recordings) - len(kept):
            log.info("Left %d files out of %s: another split has their audio.", copies, job.split)
            result.append(run_job(store, replace(job, recordings=kept)))
        else:
            result.append(receipt)
    return result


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
            if kind in ("response", "scene", "measured"):
                amounts.append(f"{split} {sum(shard.pieces for shard in shards)}")
            else:
                amounts.append(f"{split} {sum(shard.seconds for shard in shards) / 60:,.1f} min")
        log.info("%s: %s", kind, ", ".join(amounts))
