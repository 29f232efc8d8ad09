"""What each of a run's processes does."""

import os
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import torch
import typer

from dehaze_lightning.distributed.process_group import ALONE, ProcessGroup
from dehaze_lightning.errors import Pruned
from dehaze_lightning.hardware import pick_device
from dehaze_lightning.terminal import console
from dehaze_lightning.training.plan import plan_run
from dehaze_lightning.training.run import assist, execute
from dehaze_lightning.training.settings import Settings
from dehaze_lightning.training.summary import describe_cell, describe_result, validation_psnr
from dehaze_lightning.training.trainer_settings import TrainerSettings

_PATIENCE = timedelta(days=2)  # a first look at a large data set is slow, and a rank that fails ends the rest anyway


def run_rank(config: Mapping[str, Any]) -> float | None:
    settings, group = Settings.parse(config), ProcessGroup(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))
    _take_share_of_machine(settings.trainer)
    console.quiet = not group.leads or "DEHAZE_SLOT" in os.environ  # The lines of cells side by side would interleave.
    if group.size > 1:
        on_gpu = pick_device(settings.trainer.accelerator).type == "cuda"
        if on_gpu:
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        store = torch.distributed.FileStore(os.environ["DEHAZE_RENDEZVOUS"], group.size)
        store.set_timeout(timedelta(minutes=30))
        backend = "cpu:gloo,cuda:nccl" if on_gpu and torch.distributed.is_nccl_available() else "gloo"
        torch.distributed.init_process_group(
            backend, store=store, rank=group.rank, world_size=group.size, timeout=_PATIENCE
        )
    try:
        if group.leads:
            return lead(settings, group)
        group.share(None)
        assist(plan_run(settings), group)
    except Pruned as reason:
        if group.leads:
            typer.echo(f"{settings.study.title}: {reason}")
    return None


def lead(settings: Settings, group: ProcessGroup = ALONE) -> float | None:
    """Run as the first or only rank. Prints the scores, and returns the validation PSNR."""
    plan = plan_run(settings)
    group.share(None)  # The others wait until now, so that the leader alone checks the images and fills the caches.
    result = execute(plan, group)
    if settings.study.cell:
        typer.echo(describe_cell(result, settings.study.title, is_trial=settings.study.is_trial))
    else:
        typer.echo(describe_result(result, None if settings.trainer.fast_dev_run else plan.folder))
    return validation_psnr(result)


def _take_share_of_machine(trainer: TrainerSettings) -> None:
    """This must come before CUDA starts, which reads its variable once."""
    if threads := os.environ.get("DEHAZE_THREADS"):
        torch.set_num_threads(int(threads))
    slot = int(os.environ.get("DEHAZE_SLOT", 0))
    if "DEHAZE_SLOT" in os.environ or isinstance(trainer.devices, list):
        listed = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = listed.split(",") if listed is not None else [str(index) for index in range(torch.cuda.device_count())]
        if gpus := list(filter(None, gpus)):
            count = len(gpus) if trainer.devices == "auto" else trainer.device_count()
            places = trainer.devices if isinstance(trainer.devices, list) else range(slot * count, (slot + 1) * count)
            os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(gpus[place % len(gpus)] for place in places)
    if isinstance(trainer.devices, list):  # The chosen GPUs are now the only ones that this process sees.
        trainer.devices = len(trainer.devices)
