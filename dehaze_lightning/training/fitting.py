"""Running Lightning's loop for a run, from its last checkpoint if it has one."""

import logging
import signal
import warnings

import torch
from lightning import Callback, Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities.exceptions import SIGTERMException
from lightning.pytorch.utilities.warnings import PossibleUserWarning

from dehaze_lightning.data.module import PairDataModule
from dehaze_lightning.distributed.processes import Interrupted, noting_signals
from dehaze_lightning.hardware import keep_freed_memory
from dehaze_lightning.layers.capabilities import capabilities_of
from dehaze_lightning.speed.compiling import Shapes, compiled_for
from dehaze_lightning.training.callbacks.checkpoints import AtomicCheckpointIO, Checkpoints
from dehaze_lightning.training.callbacks.progress import RunProgress
from dehaze_lightning.training.callbacks.recorder import Recorder
from dehaze_lightning.training.dashboards.base import Dashboard
from dehaze_lightning.training.module import DehazeModule
from dehaze_lightning.training.run_folder import RunFolder
from dehaze_lightning.training.settings import Settings


def fit(
    module: DehazeModule,
    data: PairDataModule,
    settings: Settings,
    folder: RunFolder,
    dashboard: Dashboard,
    *,
    show_progress: bool,
) -> float:
    """Train to the last step. Returns the seconds that it took, counting earlier attempts."""
    options, schedule = settings.trainer, module.schedule
    recorder = Recorder(folder.metrics, dashboard, module, every=options.log_every_n_steps)
    # A loss may leave out some of what a network provides, and with it some parameters.
    ddp = "ddp_find_unused_parameters_true" if capabilities_of(module.network).provides else "ddp"
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    keep_freed_memory()
    shapes: Shapes | None = "fixed" if module.runtime.compiled else None
    with warnings.catch_warnings(), noting_signals() as signals, compiled_for(shapes):
        callbacks: list[Callback] = [recorder, Checkpoints(folder, settings.checkpoint, module, signals)]
        if show_progress and options.enable_progress_bar:
            callbacks.append(RunProgress(module))
        # Advice on worker counts and on resuming mid-epoch, neither of which applies.
        warnings.simplefilter("ignore", PossibleUserWarning)
        warnings.filterwarnings("ignore", ".*LeafSpec")  # Lightning's own use of torch
        trainer = Trainer(
            accelerator=module.runtime.device,
            devices=options.devices,
            num_nodes=options.num_nodes,
            strategy=ddp if module.runtime.ranks > 1 else "auto",
            sync_batchnorm=module.runtime.sync_batch_norm,
            use_distributed_sampler=False,
            plugins=[module.runtime.precision_plugin(), AtomicCheckpointIO(), LightningEnvironment()],
            max_steps=schedule.steps,
            accumulate_grad_batches=options.accumulate_grad_batches,
            gradient_clip_val=options.gradient_clip_val,
            val_check_interval=schedule.val_every * options.accumulate_grad_batches,
            limit_val_batches=None if data.pairs.val else 0,
            num_sanity_val_steps=0,
            callbacks=callbacks,
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            default_root_dir=folder.path,
        )
        torch.set_num_threads(module.runtime.threads)
        try:
            trainer.fit(module, datamodule=data, ckpt_path=folder.last if folder.last.exists() else None)
        except SIGTERMException:  # from just before training starts; Lightning would exit with status 0
            raise Interrupted(128 + signal.SIGTERM) from None
    if signals:  # from after the last save
        raise Interrupted(128 + signals[0])
    return recorder.seconds
