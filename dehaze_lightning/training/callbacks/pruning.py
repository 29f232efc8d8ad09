"""Stopping a search's trial that is far behind the others."""

from collections.abc import Mapping
from typing import Any

from lightning import Callback, Trainer

from dehaze_lightning.errors import Pruned
from dehaze_lightning.training.callbacks.checkpoints import Checkpoints


class Pruning(Callback):
    """It comes after `Checkpoints`, so a pruned run is saved, and can be finished later like any other."""

    def __init__(self, lowest: Mapping[int, float], checkpoints: Checkpoints) -> None:
        self.lowest, self.checkpoints = lowest, checkpoints

    def on_train_batch_start(self, trainer: Trainer, pl_module: Any, batch: Any, batch_idx: int) -> None:
        best, lowest = self.checkpoints.best, self.lowest.get(trainer.global_step)
        if best is not None and lowest is not None and best["psnr"] < lowest:
            raise Pruned(f"Pruned after step {trainer.global_step}, at {best['psnr']:.2f} dB against {lowest:.2f}.")
