"""Saving `last.ckpt` and `best.ckpt`, on time and on a signal.

Lightning's own ModelCheckpoint refreshes `last.ckpt` only when the best improves, writes through the system's
temporary folder, which is not atomic, and lets SIGTERM end a run unsaved with exit status 0.
"""

import io
import math
import signal
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning_utilities import apply_to_collection

from dehaze_lightning.distributed.processes import Interrupted
from dehaze_lightning.errors import RunError
from dehaze_lightning.inference.weights import read_checkpoint
from dehaze_lightning.run_files import RunFiles
from dehaze_lightning.storage import write_bytes
from dehaze_lightning.training.budget import Budget
from dehaze_lightning.training.migration import current_checkpoint
from dehaze_lightning.training.settings import CheckpointSettings


class AtomicCheckpointIO(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None) -> None:
        plain = {key: value for key, value in checkpoint.items() if key in ("callbacks", "lr_schedulers")}
        plain = apply_to_collection(plain, np.generic, lambda number: number.item())
        contents = io.BytesIO()  # torch would report a full disk as an unexplained RuntimeError.
        torch.save(checkpoint | plain, contents)
        contents.seek(0)
        if objects := torch.serialization.get_unsafe_globals_in_checkpoint(contents):
            raise RunError(
                f"The state of a callback, optimiser or scheduler holds a {objects[0]}, which could not be read back "
                "without unpickling. Keep only tensors, numbers, strings, lists and dictionaries in its state_dict."
            )
        write_bytes(Path(path), contents.getvalue())

    def load_checkpoint(self, path: str | Path, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return current_checkpoint(read_checkpoint(Path(path)))


class Checkpoints(Callback):
    """It comes first among the callbacks, and saves just before a step begins.

    By then the step before has been validated and logged, and every callback and scheduler has acted on it. So a
    checkpoint never falls between two things that belong together.
    """

    def __init__(self, folder: RunFiles, settings: CheckpointSettings, budget: Budget, signals: Sequence[int]) -> None:
        """Construct it inside `noting_signals`, which fills `signals`."""
        self.folder, self.settings, self.budget = folder, settings, budget
        self.best: dict[str, Any] | None = None  # The validation scores of best.ckpt.
        self.seconds = 0.0  # Of training and validation, over all attempts.
        self.stopped_early = False
        self._saved_step: int | None = None
        self._has_improved = False
        self._saved_at = time.monotonic()
        self._signals, self._on_sigterm = signals, signal.getsignal(signal.SIGTERM)

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best, "seconds": self.seconds, "stopped_early": self.stopped_early}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best, self.seconds = state_dict["best"], state_dict["seconds"]

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, self._on_sigterm)  # This replaces Lightning's handler, which can hang DDP.
        self._saved_step = None if trainer.ckpt_path is None else trainer.global_step
        self._saved_at = time.monotonic()

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        scores = pl_module.validated
        if not trainer.sanity_checking and (self.best is None or scores["psnr"] > self.best["psnr"]):
            self.best, self._has_improved = _finite(scores), True

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int) -> None:
        if batch_idx % trainer.accumulate_grad_batches:
            return
        step, minutes = trainer.global_step, self.settings.every_minutes
        # Ranks have their own clocks and signals, but must save together or they would hang.
        is_late = bool(minutes and time.monotonic() - self._saved_at >= 60 * minutes)
        wishes = [is_late, self._signals[0] if self._signals else 0]
        if trainer.world_size > 1:
            wishes = trainer.strategy.reduce(torch.tensor(wishes, device=pl_module.device), reduce_op="max").tolist()
        # Step 0 is saved too, so that there is always a good checkpoint and a bad disk shows at once.
        is_due = any(step % every == 0 for every in (self.budget.val_every, self.settings.every_steps) if every)
        if (is_due or any(wishes) or self._has_improved) and step != self._saved_step:
            self._save(trainer)
        if number := wishes[1]:
            raise Interrupted(128 + number)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.stopped_early = trainer.global_step < self.budget.steps
        self._has_improved |= self.best is None  # With no validation, the final weights are the chosen ones.
        self._save(trainer)

    def _save(self, trainer: Trainer) -> None:
        self.seconds += time.monotonic() - self._saved_at
        self._saved_at = time.monotonic()
        for path in [self.folder.best] * self._has_improved + [self.folder.last]:
            trainer.save_checkpoint(path, weights_only=False)
        self._saved_step, self._has_improved = trainer.global_step, False


def saved_state(checkpoint: Mapping[str, Any]) -> dict[str, Any]:
    """What `Checkpoints` kept in a checkpoint."""
    return current_checkpoint(dict(checkpoint))["callbacks"][Checkpoints.__name__]


def _finite(scores: Mapping[str, Any]) -> dict[str, Any]:
    """A user's metric may have no mean, and JSON has no place for that."""
    return {
        name: _finite(value) if isinstance(value, Mapping) else value
        for name, value in scores.items()
        if isinstance(value, Mapping) or math.isfinite(value)
    }
