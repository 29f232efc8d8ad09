"""Saving `last.ckpt` and `best.ckpt`, on time and on a signal.

Lightning's own ModelCheckpoint refreshes `last.ckpt` only when the best improves, writes through the system's
temporary folder, which is not atomic, and lets SIGTERM end a run unsaved with exit status 0.
"""

import io
import signal
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins import TorchCheckpointIO

from dehaze_lightning.distributed.processes import Interrupted
from dehaze_lightning.inference.weights import read_checkpoint
from dehaze_lightning.storage import write_bytes
from dehaze_lightning.training.module import DehazeModule
from dehaze_lightning.training.run_folder import RunFolder
from dehaze_lightning.training.settings import CheckpointSettings


class AtomicCheckpointIO(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None) -> None:
        contents = io.BytesIO()  # torch would report a full disk as an unexplained RuntimeError
        torch.save(checkpoint, contents)
        write_bytes(Path(path), contents.getvalue())

    def load_checkpoint(self, path: str | Path, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return read_checkpoint(Path(path))


class Checkpoints(Checkpoint):
    """Lightning runs `Checkpoint` callbacks last, so a saved step has always been recorded."""

    def __init__(
        self, folder: RunFolder, settings: CheckpointSettings, module: DehazeModule, signals: Sequence[int]
    ) -> None:
        """Construct it inside `noting_signals`, which fills `signals`."""
        self.folder, self.settings, self.module = folder, settings, module
        self.best: dict[str, Any] | None = None
        self._saved_at = time.monotonic()
        self._signals, self._on_sigterm = signals, signal.getsignal(signal.SIGTERM)

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best = state_dict["best"]

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, self._on_sigterm)  # in place of Lightning's, which can hang DDP
        if trainer.ckpt_path is None:  # so that there is always a good checkpoint, and a bad disk shows at once
            self._save(trainer, self.folder.last)

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        step, schedule = trainer.global_step, self.module.schedule
        if (batch_idx + 1) % trainer.accumulate_grad_batches:
            return
        if trainer.enable_validation and schedule.validates_after(step):
            return  # Lightning would skip that validation when resuming from here
        if step == schedule.steps:
            self._save(trainer, self.folder.best)  # with no validation data, the final weights are the chosen ones
        every_steps = self.settings.every_steps
        self._save_last(trainer, due=schedule.validates_after(step) or bool(every_steps and step % every_steps == 0))

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        scores = self.module.validated
        if self.best is None or scores.psnr > self.best["psnr"]:
            self.best = {**scores._asdict(), "hazy_input": self.module.validated_hazy._asdict()}
            self._save(trainer, self.folder.best)
        self._save_last(trainer, due=True)

    def _save_last(self, trainer: Trainer, *, due: bool) -> None:
        """Ranks have their own clocks and signals, but must save together or they would hang."""
        minutes = self.settings.every_minutes
        is_late = bool(minutes and time.monotonic() - self._saved_at >= 60 * minutes)
        wishes = torch.tensor([is_late, self._signals[0] if self._signals else 0], device=self.module.device)
        is_late, number = trainer.strategy.reduce(wishes, reduce_op="max").tolist()
        if due or is_late or number:
            self._save(trainer, self.folder.last)
        if number:
            raise Interrupted(128 + number)

    def _save(self, trainer: Trainer, path: Path) -> None:
        trainer.save_checkpoint(path, weights_only=False)
        self._saved_at = time.monotonic()
