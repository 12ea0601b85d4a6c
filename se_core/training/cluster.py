"""Who started this process, and so how Lightning finds the other ranks."""

import os
from typing import Any

import torch
from lightning.fabric.plugins.environments.cluster_environment import ClusterEnvironment
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.plugins.environments.slurm import SLURMEnvironment
from lightning.fabric.plugins.environments.torchelastic import TorchElasticEnvironment

from se_core.config import TrainConfig
from se_core.errors import UserError


def placement(config: TrainConfig) -> dict[str, Any]:
    """The Trainer's arguments for its processes. torchrun and srun overrule the config."""
    environment: ClusterEnvironment
    devices, nodes = config.devices, config.nodes
    if TorchElasticEnvironment.detect():
        environment = TorchElasticEnvironment()
        devices = int(os.environ["LOCAL_WORLD_SIZE"])
        nodes = environment.world_size() // devices
    elif int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        environment = SLURMEnvironment(auto_requeue=False)  # the launcher requeues
        nodes = int(os.environ["SLURM_STEP_NUM_NODES"])
        devices = environment.world_size() // nodes
    elif nodes > 1 and "NODE_RANK" not in os.environ:
        raise UserError(
            f"train.nodes is {nodes}, and nothing starts the other nodes. "
            "Use launcher=slurm, or start the script with torchrun on each."
        )
    else:
        # Left to itself, Lightning would take any shell inside a Slurm job for one rank of many.
        environment = LightningEnvironment()
    gpus = torch.cuda.device_count()
    if (config.accelerator == "gpu" or (config.accelerator == "auto" and gpus)) and devices > gpus:
        raise UserError(
            f"Training needs {devices} GPUs on this node and finds {gpus}. "
            "Lower train.devices, or set train.accelerator=cpu."
        )
    return {
        "accelerator": config.accelerator,
        "devices": devices,
        "num_nodes": nodes,
        "strategy": "ddp" if devices * nodes > 1 else "auto",
        "plugins": [environment],
    }
