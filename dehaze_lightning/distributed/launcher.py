"""Starting a run in processes of its own, one for each device."""

import os
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from dehaze_lightning.distributed.processes import Failure, run_processes
from dehaze_lightning.errors import ConfigError
from dehaze_lightning.hardware import usable_cores
from dehaze_lightning.training.trainer_settings import TrainerSettings


def node_number(config: Mapping[str, Any]) -> int:
    return int(os.environ.get("SLURM_NODEID", 0)) if config["trainer"]["num_nodes"] > 1 else 0


def launch(
    config: Mapping[str, Any], *, slot: int = 0, slots: int = 1, should_stop: Callable[[], bool] = lambda: False
) -> Failure | float | None:
    """Run a checked config on this node, as number `slot` of `slots` runs that share its GPUs and cores."""
    trainer = TrainerSettings.model_validate(config["trainer"])
    devices, nodes, node = trainer.device_count(), trainer.num_nodes, node_number(config)
    shared = {"NODE_RANK": str(node), "WORLD_SIZE": str(devices * nodes)}
    if devices * slots > 1 or "SLURM_CPUS_PER_TASK" in os.environ:
        shared["DEHAZE_THREADS"] = str(max(1, usable_cores() // (devices * slots)))
    if slots > 1:
        shared["DEHAZE_SLOT"] = str(slot)
    if nodes == 1 and sys.platform != "win32":
        loopback = "lo0" if sys.platform == "darwin" else "lo"
        shared |= {name: os.environ.get(name, loopback) for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME")}
    with tempfile.TemporaryDirectory() as scratch:
        meeting = Path(scratch, "rendezvous") if nodes == 1 else _cluster_meeting_place(config)
        environments = [
            shared | {"DEHAZE_RENDEZVOUS": str(meeting), "LOCAL_RANK": str(local), "RANK": str(node * devices + local)}
            for local in range(devices)
        ]
        try:
            return run_processes(
                "dehaze_lightning.training.job:run_rank", dict(config), environments, should_stop=should_stop
            )
        finally:
            with suppress(OSError):
                if node == 0:
                    meeting.unlink()


def _cluster_meeting_place(config: Mapping[str, Any]) -> Path:
    """Nodes find each other through a file, on the file system that they must share for the run folder anyway."""
    nodes = config["trainer"]["num_nodes"]
    if os.environ.get("SLURM_NTASKS") != str(nodes) or os.environ.get("SLURM_NNODES") != str(nodes):
        raise ConfigError(f"trainer.num_nodes={nodes} needs a SLURM job of {nodes} nodes with one task on each.")
    attempt = (os.environ.get(name, "0") for name in ("SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"))
    folder = Path(config["runs_dir"]).expanduser().absolute()
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f".rendezvous-{'-'.join(attempt)}"
