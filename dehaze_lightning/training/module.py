"""The LightningModule that trains any network on hazy and clear pairs."""

from copy import deepcopy
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor, nn

from dehaze_lightning.config.specs import Spec
from dehaze_lightning.data.pairs import text_seed
from dehaze_lightning.data.samples import Batch
from dehaze_lightning.errors import RunError
from dehaze_lightning.inference.engine import check_shape, full_precision
from dehaze_lightning.inference.weights import HEADER_KEY, model_header
from dehaze_lightning.layers.capabilities import capabilities_of
from dehaze_lightning.layers.checkpointing import checkpointable
from dehaze_lightning.losses.objective import Objective
from dehaze_lightning.metrics.image_scores import ImageScores
from dehaze_lightning.metrics.protocols import Protocol, Scores
from dehaze_lightning.speed.compiling import compiled_for
from dehaze_lightning.training.runtime import Runtime
from dehaze_lightning.training.schedule import Schedule

_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)


class Diverged(RunError):
    """A loss term, a weight or an output is infinite or not a number."""


class DehazeModule(LightningModule):
    def __init__(
        self,
        network: nn.Module,
        objective: Objective,
        *,
        network_spec: Spec,
        schedule: Schedule,
        runtime: Runtime,
        protocol: Protocol,
        seed: int,
        first_unpaired: int | None,
    ) -> None:
        """Samples from number `first_unpaired` on have no clear image, and are labelled by the starting weights."""
        super().__init__()
        self.network = network.to(memory_format=runtime.torch_memory_format)
        self.average = deepcopy(self.network).requires_grad_(False) if schedule.recipe.ema_decay else None
        wants_teacher = first_unpaired is not None or capabilities_of(network).needs_teacher
        self.teacher = deepcopy(self.network).requires_grad_(False).eval() if wants_teacher else None
        self.objective, self.first_unpaired = objective, first_unpaired
        self.val_scores, self.val_hazy_scores = ImageScores(protocol), ImageScores(protocol)
        self.network_spec, self.schedule, self.runtime, self.seed = network_spec, schedule, runtime, seed
        self.protocol = protocol
        self.validated = self.validated_hazy = Scores(0, 0, 0)  # means of the latest validation, over all ranks
        self._scheduled = [hook for module in network.modules() if (hook := getattr(module, "set_progress", None))]
        for module in checkpointable(network):
            module.checkpointing = runtime.activation_checkpointing

    def configure_optimizers(self) -> torch.optim.Optimizer:
        recipe = self.schedule.recipe
        groups = [
            {
                "params": [parameter for parameter in part.parameters() if parameter.requires_grad],
                "rate_factor": getattr(part, "rate_factor", 1.0),
            }
            for part in (self.network, *self.objective.learned().values())
        ]
        # The fused kernel would unscale fp16's gradients itself, after they had been clipped.
        fused = self.runtime.precision != "16-mixed" and self.runtime.device != "mps"
        decay = {"weight_decay": recipe.weight_decay, "decoupled_weight_decay": recipe.decoupled_weight_decay}
        return torch.optim.Adam(groups, recipe.lr, recipe.betas, fused=fused, **decay)  # type: ignore[arg-type]

    def configure_gradient_clipping(
        self,
        optimizer: torch.optim.Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        for group in optimizer.param_groups if gradient_clip_val else ():  # or a critic would hold the network back
            nn.utils.clip_grad_norm_(group["params"], gradient_clip_val or 0, foreach=True)

    def forward(self, hazy: Tensor) -> Tensor:
        """Training uses the live weights, and everything else their average, if one is kept."""
        network = self.network if self.training or self.average is None else self.average
        return network(hazy.contiguous(memory_format=self.runtime.torch_memory_format))

    def on_train_start(self) -> None:
        # Only now, because SyncBatchNorm replaces them.
        self._batch_norms = [module for module in self.network.modules() if isinstance(module, _BATCH_NORMS)]

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        step = self.global_step
        torch.manual_seed(
            text_seed(self.seed, batch_idx, self.global_rank)
        )  # for layers such as dropout, across a resume
        for group in self.trainer.optimizers[0].param_groups:
            group.update(
                lr=group["rate_factor"] * self.schedule.learning_rate(step),
                weight_decay=self.schedule.weight_decay(step),
            )
        for norm in self._batch_norms:
            norm.train(not self.schedule.batch_norm_frozen(step))
        for set_progress in self._scheduled:
            set_progress(step / self.schedule.steps)

    def training_step(self, batch: Batch, batch_idx: int) -> dict[str, Any]:
        hazy, clear = batch.hazy.contiguous(memory_format=self.runtime.torch_memory_format), self._targets(batch)
        detailed: Any = self.network.detailed if capabilities_of(self.network).provides else None
        made = detailed(hazy, clear, self.teacher) if detailed else {"output": self.network(hazy)}
        check_shape(made["output"], hazy)
        loss, terms = self.objective(clear=clear, network=self.network, hazy=hazy, **made)
        values = self.trainer.strategy.reduce(torch.stack(list(terms.values())).detach(), reduce_op="mean").cpu()
        if broken := [name for name, finite in zip(terms, values.isfinite(), strict=True) if not finite]:
            raise Diverged(f"The loss is not finite at step {self.global_step + 1}, in: {', '.join(broken)}.")
        return {"loss": loss, "terms": dict(zip(terms, values.tolist(), strict=True))}

    @torch.no_grad()
    def _targets(self, batch: Batch) -> Tensor:
        if (
            self.teacher is None
            or self.first_unpaired is None
            or not (rows := batch.indices >= self.first_unpaired).any()
        ):
            return batch.clear
        return batch.clear.index_put((rows,), self.teacher(batch.hazy[rows]).float().clamp(0, 1))

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        step = self.global_step
        super().optimizer_step(*args, **kwargs)
        if self.average is not None:
            _move_average(self.average, self.network, self.schedule.ema_decay(step))
        if step + 1 == self.schedule.steps:
            self.trainer.should_stop = True  # makes Lightning validate the last step, wherever the interval falls

    def on_validation_epoch_start(self) -> None:
        self.val_scores.reset()
        self.val_hazy_scores.reset()

    def validation_step(self, batch: Batch, batch_idx: int) -> Tensor:
        with full_precision(self.device), compiled_for(None):
            output = check_shape(self(batch.hazy), batch.hazy)
        if not output.isfinite().all():
            raise Diverged(f"The network's output is not finite after step {self.global_step}, so neither is the loss.")
        self.val_scores.update(output, batch.clear, batch.indices)
        self.val_hazy_scores.update(batch.hazy, batch.clear, batch.indices)
        return output

    def on_validation_epoch_end(self) -> None:
        self.validated, self.validated_hazy = self.val_scores.mean(), self.val_hazy_scores.mean()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        for name in self.objective.frozen_state("objective."):
            del checkpoint["state_dict"][name]
        # A finite loss can still have an infinite gradient, which shows in the loss only one step later.
        for name, tensor in checkpoint["state_dict"].items():
            if not tensor.isfinite().all():
                raise Diverged(f"{name} is not finite after step {self.global_step}.")
        prefix = "network." if self.average is None else "average."
        checkpoint[HEADER_KEY] = model_header(self.network_spec, weights_prefix=prefix)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["state_dict"] |= self.objective.frozen_state("objective.")
        stored, own = (
            {(name, each.shape) for name, each in state.items()}
            for state in (checkpoint["state_dict"], self.state_dict())
        )
        if misfits := sorted(name for name, _ in stored ^ own):
            raise RunError(f"The checkpoint does not fit the code as it is now, at {misfits[0]}. Add rerun=true.")


@torch.no_grad()
def _move_average(average: nn.Module, live: nn.Module, decay: float) -> None:
    """BatchNorm's statistics are averaged with the weights that they belong to."""
    means, values = (
        [tensor for tensor in (*network.parameters(), *network.buffers()) if tensor.is_floating_point()]
        for network in (average, live)
    )
    torch.optim.swa_utils.get_ema_multi_avg_fn(decay)(means, values, 0)
