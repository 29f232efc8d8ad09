"""Making all that Lightning's loop keeps a function of the step, which is what makes resuming exact."""

from typing import Any

from lightning import Callback, LightningModule, Trainer

from dehaze_lightning.data.pairs import text_seed
from dehaze_lightning.randomness import seed_generators
from dehaze_lightning.training.budget import Budget


class ExactSteps(Callback):
    def __init__(self, budget: Budget, seed: int) -> None:
        self.budget, self.seed = budget, seed

    def on_load_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        """Put the loop just before the step that comes next.

        Lightning counts a batch as begun once it is fetched, and what it repeats or skips on resuming depends on the
        hook that saved. Its counters are therefore worked out again from the step alone.
        """
        step, accumulated = checkpoint["global_step"], trainer.accumulate_grad_batches
        epoch, place = divmod(step, self.budget.epoch_steps)
        loop = checkpoint["loops"]["fit_loop"]
        in_epoch = {"ready": epoch + 1, "started": epoch + 1, "processed": epoch, "completed": epoch}
        loop["epoch_progress"] = {"total": in_epoch, "current": dict(in_epoch)}
        loop["epoch_loop.batch_progress"] = _batches(step * accumulated, place * accumulated)
        loop["epoch_loop.val_loop.batch_progress"] = _batches(0, 0)

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int) -> None:
        # Lightning does not save the random generators, which dropout and users' callbacks draw from.
        seed_generators(text_seed(self.seed, trainer.fit_loop.total_batch_idx, trainer.global_rank), pl_module.device)
        # It also counts one step too many after resuming at a validation, which would shift the logged rows.
        trainer.fit_loop.epoch_loop._batches_that_stepped = trainer.global_step

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if trainer.global_step == self.budget.steps:
            trainer.should_stop = (
                True  # This has Lightning log and validate the last step, wherever the intervals fall.
            )


def _batches(total: int, current: int) -> dict[str, Any]:
    stages = ("ready", "started", "processed", "completed")
    return {"total": dict.fromkeys(stages, total), "current": dict.fromkeys(stages, current), "is_last_batch": False}
