"""Real servers on loopback: Slurm, an object store, and a disk that fills up."""

import contextlib
import json
import os
import re
import subprocess
import sys
import time

import fsspec
import pytest

from tests.corpus import ROOT, run_stage, se
from tests.training import runs

pytestmark = pytest.mark.slow

S3_PORT = 18333


def wait_for(condition, seconds=300):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "waited in vain"
        time.sleep(0.2)


@pytest.fixture
def slurm(monkeypatch):
    command = [ROOT / "tools/local_slurm.sh", "sh", "-c", "echo $SLURM_CONF; cat"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as cluster:
        monkeypatch.setenv("SLURM_CONF", cluster.stdout.readline().strip())
        yield


def test_a_recipe_survives_pre_emption_and_a_time_limit_on_slurm(slurm, corpus, tmp_path):
    settings = [*corpus, *runs.SETTINGS, "train.steps=200", "train.save_seconds=1000"]
    settings += ["launcher=slurm", "slurm.cpus=1", "slurm.memory=4G", "slurm.gpus=false"]
    settings += ["slurm.prepare_tasks=2", "slurm.training_stages=[2]", "train.devices=2"]
    command = ["run", "cofilite", "--conf=smoke", f"--exp={tmp_path}", *settings]
    submitted = se(*command)
    assert submitted.returncode == 0, submitted.stderr
    assert "another run" in se(*command).stderr
    job = (tmp_path / ".stages/slurm_jobs").read_text().split()[2]

    def logged_steps():
        with contextlib.suppress(FileNotFoundError, IndexError):
            return int(runs.log_rows(tmp_path)[-1]["step"])
        return 0

    wait_for(lambda: logged_steps() >= 20)
    urgent = ["sbatch", "--wait", "--partition=urgent", "--output=/dev/null", "--wrap=true"]
    subprocess.run(urgent, check=True)
    first = runs.checkpoint(tmp_path)["global_step"]
    wait_for(lambda: logged_steps() > first)
    second = logged_steps()
    subprocess.run(["scancel", "--signal=USR2", job], check=True)  # the warning before a time limit

    wait_for(lambda: not subprocess.check_output(["squeue", "--noheader"]), 1200)
    logs = "".join(path.read_text() for path in tmp_path.glob("slurm/*.err"))
    resumed = [int(step) for step in re.findall(r"Resuming from step (\d+)", logs)]
    assert len(resumed) == 2, logs
    assert resumed[0] == first >= 20
    assert resumed[1] >= second
    assert runs.checkpoint(tmp_path)["global_step"] == 200
    assert (tmp_path / "report.html").exists(), logs


@contextlib.contextmanager
def object_store(folder):
    def is_up():
        try:
            fsspec.filesystem("s3").makedirs("corpus", exist_ok=True)
            fsspec.filesystem("s3").pipe_file("corpus/ready", b"1")
        except Exception:  # noqa: BLE001 (it refuses in many ways while it starts)
            return False
        return True

    command = [ROOT / "tools/local_s3.sh", folder, str(S3_PORT)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(is_up, 90)
            yield
        finally:
            server.kill()


def test_training_from_an_object_store_that_restarts(corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{S3_PORT}")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")
    local, remote = tmp_path / "local", tmp_path / "remote"
    settings = [*corpus, *runs.SETTINGS, "train.steps=100"]
    for number in (1, 2):
        run_stage(number, local, settings)

    settings.append("data.shards=s3://corpus/shards")
    with object_store(tmp_path / "store"):
        run_stage(1, remote, settings)
        training = runs.start(remote, settings)
        wait_for((remote / "train/last.ckpt").exists)
    assert any("Retrying" in line for line in training.stderr)
    with object_store(tmp_path / "store"):
        status, messages = runs.finish(training)
    assert status == 0, messages
    assert not list(remote.rglob("*.tar"))
    runs.assert_same_run(local, remote)


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="mounts a small disk")
def test_a_full_disk_leaves_nothing_that_passes_for_finished(corpus, tmp_path):
    settings, disk, roomy = (
        [*corpus, *runs.SETTINGS, "train.steps=3"],
        tmp_path / "disk",
        tmp_path / "roomy",
    )
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200M", "tmpfs", disk], check=True)
    try:
        for number in range(1, 7):
            run_stage(number, roomy, settings)
            free = os.statvfs(disk).f_bavail * os.statvfs(disk).f_frsize
            (disk / "ballast").write_bytes(bytes(free - 20_000))  # room to start but not to end
            with pytest.raises((OSError, ValueError)):
                run_stage(number, disk, settings)
            (disk / "ballast").unlink()
            run_stage(number, disk, settings)
        runs.assert_same_run(disk, roomy)
        scores = [json.loads((exp / "scores.json").read_text())["systems"] for exp in (disk, roomy)]
        assert scores[0] == scores[1]
    finally:
        subprocess.run(["umount", disk], check=True)
