"""Real processes, over loopback."""

import socket
from pathlib import Path

import pytest
import torch

from se_core.data.shards import Index
from tests.corpus import run_stage
from tests.training import runs

SPY = Path(__file__).with_name("spy.py")
slow = pytest.mark.slow

LAYOUTS = {
    "one shard": ["data.shard_minutes=10"],
    "uneven shards": ["data.shard_minutes=0.11"],
    "whole shards for each rank": ["data.shard_minutes=0.05"],
    "spawned workers": ["train.workers=1"],
}


def two_nodes(exp, settings):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    torchrun = ["-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    return [runs.start(exp, settings, SPY, [*torchrun, f"--node-rank={n}"]) for n in (0, 1)]


def two_devices(exp, settings):
    return [runs.start(exp, [*settings, "train.devices=2"], SPY)]


@pytest.mark.parametrize(
    ("launch", "layout"),
    [
        pytest.param(
            launch, layout, marks=[] if (launch, layout) == (two_devices, "one shard") else slow
        )
        for launch in (two_devices, two_nodes)
        for layout in LAYOUTS
    ],
)
def test_ranks_see_other_speech_and_end_alike(launch, layout, corpus, tmp_path, monkeypatch):
    settings = [*corpus, *runs.SETTINGS, *LAYOUTS[layout]]
    run_stage(1, tmp_path, settings)
    sizes = [
        shard.pieces for shard in Index.read(tmp_path / "data/index.json").select("speech", "train")
    ]
    assert (len(sizes) == 1) == (layout == "one shard")
    assert (len(set(sizes)) > 1) == (layout == "uneven shards")

    monkeypatch.setenv("SPY_NOTES", str(tmp_path))
    for status, messages in [runs.finish(process) for process in launch(tmp_path, settings)]:
        assert status == 0, messages

    drawn = [set((tmp_path / f"drawn-{rank}").read_text().split()) for rank in (0, 1)]
    assert min(map(len, drawn)) > 3
    assert not drawn[0] & drawn[1]
    ends = [torch.load(tmp_path / f"end-{rank}") for rank in (0, 1)]
    assert ends[0]["steps"] == runs.STEPS
    torch.testing.assert_close(*ends, rtol=0, atol=0)


@slow
@pytest.mark.parametrize("rank", [0, 1])
def test_a_dead_rank_fails_the_run_and_it_resumes_bit_for_bit(rank, corpus, tmp_path):
    settings = [*corpus, *runs.SETTINGS, "train.devices=2"]
    dying = [
        *settings,
        *runs.failing(step=11, how="SIGKILL", marker=tmp_path / "marker", rank=rank),
    ]
    whole, killed = tmp_path / "whole", tmp_path / "killed"
    for exp in (whole, killed):
        run_stage(1, exp, settings)

    assert runs.finish(runs.start(whole, settings))[0] == 0
    assert runs.finish(runs.start(killed, dying))[0] != 0
    status, messages = runs.finish(runs.start(killed, dying))
    assert (status, "Resuming from step 11" in messages) == (0, True)
    runs.assert_same_run(whole, killed)


@slow
def test_resuming_with_other_ranks_says_that_the_order_changes(corpus, tmp_path):
    dying = runs.failing(step=11, how="SIGKILL", marker=tmp_path / "marker")
    settings = [*corpus, *runs.SETTINGS, *dying]
    run_stage(1, tmp_path, settings)
    assert runs.finish(runs.start(tmp_path, settings))[0] != 0
    status, messages = runs.finish(runs.start(tmp_path, [*settings, "train.devices=2"]))
    assert (status, "order of the data" in messages) == (0, True)
    assert runs.checkpoint(tmp_path)["global_step"] == runs.STEPS
