"""What each process that `launching` starts does."""

import os
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import torch
import typer

from dehaze_lightning.distributed.process_group import ProcessGroup
from dehaze_lightning.hardware import pick_device
from dehaze_lightning.terminal import console
from dehaze_lightning.training.run import Run
from dehaze_lightning.training.settings import Settings
from dehaze_lightning.training.summary import describe_cell, describe_result

_PATIENCE = timedelta(days=2)  # a first look at a large data set is slow, and a rank that fails ends the rest anyway


def run_rank(config: Mapping[str, Any]) -> None:
    settings, team = Settings.parse(config), ProcessGroup(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))
    _take_share_of_machine(settings.trainer.devices)
    console.quiet = not team.leads or settings.study.slots > 1  # the lines of cells side by side would interleave
    if team.size > 1:
        on_gpu = pick_device(settings.trainer.accelerator).type == "cuda"
        if on_gpu:
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        store = torch.distributed.FileStore(os.environ["DEHAZE_RENDEZVOUS"], team.size)
        store.set_timeout(timedelta(minutes=30))
        backend = "cpu:gloo,cuda:nccl" if on_gpu and torch.distributed.is_nccl_available() else "gloo"
        torch.distributed.init_process_group(
            backend, store=store, rank=team.rank, world_size=team.size, timeout=_PATIENCE
        )
    # The leader goes first, so that it alone checks the images and fills the caches.
    if team.leads:
        run = Run(settings)
        team.share(None)
        result = run.execute(team)
        typer.echo(
            describe_cell(result, settings.study.title) if settings.study.cell else describe_result(result, run.folder)
        )
    else:
        team.share(None)
        Run(settings).assist(team)


def _take_share_of_machine(devices: int) -> None:
    """Before CUDA starts, which reads its variable once."""
    if threads := os.environ.get("DEHAZE_THREADS"):
        torch.set_num_threads(int(threads))
    if slot := os.environ.get("DEHAZE_SLOT"):
        listed = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = listed.split(",") if listed is not None else [str(index) for index in range(torch.cuda.device_count())]
        if gpus:
            os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(
                gpus[(int(slot) * devices + n) % len(gpus)] for n in range(devices)
            )
