"""Enhancing a test set with a model file, exactly as `se enhance` would."""

import os
import shutil
from pathlib import Path

from se_core.errors import UserError
from se_core.runtime.batch import Batch, plan
from se_core.runtime.enhancer import Enhancer


def enhance_folder(model: Path, noisy: Path, output: Path) -> Path:
    """Replace the folder `output`, and return it."""
    if output.exists():
        shutil.rmtree(output)
    batch = Batch(Enhancer.load(model), overwrite=False, on_progress=lambda _: None)
    for outcome in batch.run(plan(noisy, output, True, ".wav"), os.cpu_count() or 1):
        if outcome.error:
            raise UserError(outcome.error)
    return output
