"""How long a run is, and how often it validates."""

import math
from dataclasses import dataclass
from typing import Self

from dehaze_lightning.config.trainer_settings import share_of
from dehaze_lightning.training.settings import Settings

_FEWEST_STEPS_BETWEEN_VALIDATIONS = 100  # A shortened recipe would otherwise spend most of its time validating.


@dataclass(frozen=True)
class Budget:
    """All are counted in optimiser steps."""

    steps: int
    epoch_steps: int
    val_every: int
    min_steps: int = 0

    @classmethod
    def plan(cls, settings: Settings, training_pairs: int) -> Self:
        recipe, trainer = settings.recipe, settings.trainer
        accumulated = trainer.accumulate_grad_batches
        samples, batch_size = recipe.epoch_size or training_pairs, settings.data.batch_size
        if (limit := trainer.overfit_batches or trainer.limit_train_batches) is not None:
            samples = min(samples, batch_size * share_of(math.ceil(samples / batch_size), limit))
        per_epoch = samples / (batch_size * accumulated)
        epoch_steps = max(1, round(per_epoch))
        steps = (
            trainer.fast_dev_run
            or trainer.max_steps
            or max(1, round((trainer.max_epochs or recipe.epochs) * per_epoch))
        )

        val_every = max(_FEWEST_STEPS_BETWEEN_VALIDATIONS, round(steps * recipe.validate_every_epochs / recipe.epochs))
        if trainer.check_val_every_n_epoch:
            val_every = trainer.check_val_every_n_epoch * epoch_steps
        elif isinstance(interval := trainer.val_check_interval, int):
            val_every = math.ceil(interval / accumulated)
        elif interval is not None:
            val_every = share_of(epoch_steps, interval)
        min_steps = max(trainer.min_steps or 0, (trainer.min_epochs or 0) * epoch_steps)
        return cls(steps, epoch_steps, min(steps, trainer.val_every_steps or val_every), min(steps, min_steps))
