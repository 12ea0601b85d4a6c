"""Stage 2, with each rank noting down the speech that it drew and the weights that it ends with."""

import multiprocessing
import os
import runpy
from pathlib import Path

import torch

from se_core.data.pool import Pool
from se_core.training.module import Supervised
from tests.corpus import RECIPE

NOTES = Path(os.environ["SPY_NOTES"])
draw = Pool.draw


def noting_draw(self, rng, count):
    positions = draw(self, rng, count)
    names = [self.pieces[position].name for position in positions]
    rank = os.environ.get("RANK", os.environ["LOCAL_RANK"])
    with (NOTES / f"drawn-{rank}").open("a") as file:
        file.writelines(f"{name}\n" for name in names if name.startswith("speaker"))
    return positions


def note_weights(self):
    notes = {"steps": self.global_step, "weights": dict(self.named_parameters())}
    torch.save(notes, NOTES / f"end-{self.global_rank}")


# Outside the guard, so that spawned loader workers take notes too.
Pool.draw = noting_draw
Supervised.on_train_end = note_weights

if __name__ == "__main__":
    multiprocessing.set_start_method("spawn")
    runpy.run_path(str(RECIPE / "02_train.py"))["main"]()
