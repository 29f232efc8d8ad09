"""Sending before-and-after pictures of each validation to the loggers."""

from typing import Any

from lightning import Callback, LightningModule, Trainer

from dehaze_lightning.data.samples import Batch
from dehaze_lightning.images.sheets import Picture, comparison_sheet
from dehaze_lightning.inference.evaluation import before_and_after
from dehaze_lightning.training.loggers.guarded import GuardedLoggers

_PICTURED_IMAGES = 2


class ValidationPictures(Callback):
    def __init__(self, loggers: GuardedLoggers) -> None:
        self.loggers = loggers
        self._pictures: list[Picture] = []

    def on_validation_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Batch, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if batch_idx < _PICTURED_IMAGES and not trainer.sanity_checking:
            hazy, output, clear = batch.hazy[0], outputs[0], batch.clear[0]
            before, after = (pl_module.protocol.score(image, clear) for image in (hazy, output))
            self._pictures.append(before_and_after(str(batch_idx), hazy, output, clear, before, after))

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._pictures:
            self.loggers.show(trainer.global_step, "val/before_after", comparison_sheet(self._pictures))
        self._pictures = []
