"""Stage 6: score each edge alone and boosted, and the server's own estimate, on every test set."""

from pathlib import Path

import torch

from se_core.config import Config
from se_core.models.cloudboost import load_system
from se_core.runtime.engines import load_engine
from se_core.runtime.simulation import run_edge, run_server
from se_core.scoring.signals import Signal
from se_core.stages.evaluate import Estimator, model_files, score_experiment, scoring_stage


def through_files(name: str, edge_files: dict[str, Path], server_file: Path) -> Estimator:
    """With the rounding of both links. One run of the server serves every edge."""
    server = load_engine(server_file)
    edges = {edge: load_engine(file) for edge, file in edge_files.items()}

    def estimate(noisy: Signal, _: Signal) -> dict[str, Signal]:
        served = run_server(server, noisy.T)
        boosted = {f"{edge} boosted": run_edge(edges[edge], noisy.T, served).T for edge in edges}
        return {**boosted, f"{name}-server": served.enhanced.T}

    return estimate


def through_pytorch(name: str, weights: Path) -> Estimator:
    """The same for a server with attention, which has no model file."""
    system, _ = load_system(weights)

    @torch.no_grad()
    def estimate(noisy: Signal, _: Signal) -> dict[str, Signal]:
        sides = {f"{name} boosted": system, f"{name}-server": system.server}
        clip = torch.from_numpy(noisy)[None]
        return {key: side.enhance(clip)[0].numpy() for key, side in sides.items() if side}

    return estimate


@scoring_stage(reads=["train/best.safetensors"])
def main(config: Config, exp: Path) -> None:
    """Write enhanced/, scores.json and report.html."""
    edges = model_files(config, exp)
    boosted = {}
    if (exp / "server.onnx").exists():
        boosted[""] = through_files(config.name, edges, exp / "server.onnx")
    elif load_engine(exp / "model.onnx").info.receives:
        boosted[""] = through_pytorch(config.name, exp / "train/best.safetensors")
    score_experiment(config, exp, {**edges, **boosted})


if __name__ == "__main__":
    main()
