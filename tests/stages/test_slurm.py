"""What is asked of Slurm. tests/recipes/test_clusters.py runs jobs on a real one."""

import re

from se_core.stages.runner import find_recipe, run_recipe


def test_each_training_job_is_sized_by_the_model_that_it_trains(tmp_path, monkeypatch):
    scripts = tmp_path / "scripts"
    scripts.mkdir()
    sbatch = tmp_path / "sbatch"
    sbatch.write_text(
        f'#!/bin/sh\nnumber=$(($(ls "{scripts}" | wc -l) + 1))\n'
        f'cp "$1" "{scripts}/$number"\necho "Submitted batch job $number"\n'
    )
    sbatch.chmod(0o755)
    (tmp_path / "srun").symlink_to(sbatch)  # submitit only looks for it
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")

    sizes = ["server.nodes=3", "server.devices=4", "train.nodes=1", "train.devices=2"]
    run_recipe(find_recipe("cloudboost"), ["smoke"], ["launcher=slurm", *sizes], tmp_path / "exp")

    jobs = [
        dict(re.findall(r"#SBATCH --([\w-]+)=(.*)", path.read_text()))
        for path in sorted(scripts.iterdir())
    ]
    asked = [(job["nodes"], job["ntasks-per-node"], job.get("gpus-per-node")) for job in jobs]
    plain, server, edge = ("1", "1", None), ("3", "4", "4"), ("1", "2", "2")
    assert asked == [plain, server, edge, edge, plain, plain]
    waits_for = [job.get("dependency") for job in jobs]
    assert waits_for == [None, *(f"afterok:{number}" for number in range(1, 6))]
