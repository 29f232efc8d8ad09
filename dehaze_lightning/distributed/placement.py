"""Where a worker stands in its run, and the environment that tells it so.

Our launcher usually starts the workers. torchrun and srun can start them instead, and then each works out its own.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from dehaze_lightning.config.trainer_settings import TrainerSettings
from dehaze_lightning.distributed.network import interface_variables
from dehaze_lightning.errors import ConfigError
from dehaze_lightning.hardware import pick_device, usable_cores


@dataclass(frozen=True)
class Placement:
    """A run on this node, as number `slot` of the `slots` runs that share its GPUs and cores."""

    trainer: TrainerSettings
    node: int = 0
    slot: int = 0
    slots: int = 1

    def environment(self, local_rank: int, meeting: Path | None) -> dict[str, str]:
        """The workers find each other through the file `meeting`, or without one, through torchrun's store."""
        devices, nodes = self.trainer.device_count(), self.trainer.num_nodes
        variables = {
            "RANK": self.node * devices + local_rank,
            "LOCAL_RANK": local_rank,
            "NODE_RANK": self.node,
            "WORLD_SIZE": devices * nodes,
            "DEHAZE_RENDEZVOUS": meeting or "",
            **interface_variables(nodes),
        }
        if devices * self.slots > 1 or "SLURM_CPUS_PER_TASK" in os.environ:
            variables["DEHAZE_THREADS"] = max(1, usable_cores() // (devices * self.slots))
        if self.slots > 1:
            variables["DEHAZE_SLOT"] = self.slot
        if gpus := self._gpus():
            variables["CUDA_VISIBLE_DEVICES"] = ",".join(gpus)
        return {name: str(value) for name, value in variables.items()}

    def _gpus(self) -> list[str]:
        """A run uses the first GPUs that it sees, so its own are put first."""
        gpus, asked = visible_gpus(), self.trainer.devices
        if isinstance(asked, list):
            own = [gpus[index] for index in asked if index < len(gpus)]
            return own + [gpu for gpu in gpus if gpu not in own]
        if self.slots == 1 or not gpus:
            return []
        count = self.trainer.device_count()
        return list(dict.fromkeys(gpus[(self.slot * count + offset) % len(gpus)] for offset in range(count)))


def visible_gpus() -> list[str]:
    """This must not start CUDA, which reads its variable only once."""
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return [str(index) for index in range(torch.cuda.device_count())]
    return [gpu.strip() for gpu in listed.split(",") if gpu.strip()]


def node_number(config: Mapping[str, Any]) -> int:
    return int(os.environ.get("SLURM_NODEID", 0)) if config["trainer"]["num_nodes"] > 1 else 0


def shared_meeting_place(config: Mapping[str, Any]) -> Path:
    """A SLURM job's tasks meet through a file, on the file system that they must share for the run folder anyway."""
    attempt = (os.environ.get(name, "0") for name in ("SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"))
    folder = Path(config["runs_dir"]).expanduser().absolute()
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f".rendezvous-{'-'.join(attempt)}"


def check_devices(asked: TrainerSettings) -> None:
    device = pick_device(asked.accelerator)
    wanted = max(asked.devices) + 1 if isinstance(asked.devices, list) else asked.device_count()
    present = {"cuda": torch.cuda.device_count(), "mps": 1}.get(device.type, wanted)
    if wanted > present:
        raise ConfigError(f"trainer.devices={asked.devices}, but this machine has {present} of {device.type}.")
    if asked.sync_batchnorm and device.type != "cuda" and asked.device_count() * asked.num_nodes > 1:
        raise ConfigError("trainer.sync_batchnorm needs CUDA: torch cannot synchronise BatchNorm on other devices.")
