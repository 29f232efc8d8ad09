"""Workers that torchrun or srun has started. Each runs the same command, and together they make one run."""

import os
from collections.abc import Mapping
from typing import Any

from dehaze_lightning.config.trainer_settings import TrainerSettings
from dehaze_lightning.distributed.placement import Placement, node_number, shared_meeting_place
from dehaze_lightning.errors import ConfigError
from dehaze_lightning.hardware import usable_cores


def is_under_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1


def refuse_multirun_under_torchrun() -> None:
    if is_under_torchrun():
        raise ConfigError(
            "A multirun cannot be started by torchrun: each of its workers would run the whole grid, and one cell's "
            "failure would leave them in different cells. Leave torchrun out, and set trainer.devices."
        )


def with_torchruns_devices(config: Mapping[str, Any], trainer: TrainerSettings) -> dict[str, Any]:
    """torchrun's numbers of workers and nodes replace those that the config has left open."""
    devices = int(os.environ["LOCAL_WORLD_SIZE"])
    nodes, uneven = divmod(int(os.environ["WORLD_SIZE"]), devices)
    if uneven:
        raise ConfigError("torchrun must start the same number of workers on each node.")
    is_open = trainer.devices in (1, "auto")
    if not (is_open or trainer.device_count() == devices) or trainer.num_nodes not in (1, nodes):
        raise ConfigError(
            f"torchrun has --nproc-per-node={devices} and --nnodes={nodes}, but the run has "
            f"trainer.devices={trainer.devices} and trainer.num_nodes={trainer.num_nodes}. Make them agree."
        )
    own = {"devices": devices if is_open else trainer.devices, "num_nodes": nodes}
    return {**config, "trainer": {**config["trainer"], **own}}


def worker_environment(config: Mapping[str, Any], trainer: TrainerSettings) -> dict[str, str] | None:
    """The variables that make this process one of the run's workers, if it was started as one."""
    if is_under_torchrun():
        return Placement(trainer, int(os.environ["GROUP_RANK"])).environment(int(os.environ["LOCAL_RANK"]), None)
    # srun also starts tasks that have nothing to do with each other, so they join only if the config asks for them.
    tasks = int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))
    if tasks <= trainer.num_nodes or tasks != trainer.device_count() * trainer.num_nodes:
        return None
    local_rank, devices = int(os.environ["SLURM_LOCALID"]), trainer.device_count()
    if local_rank >= devices or int(os.environ["SLURM_STEP_NUM_NODES"]) != trainer.num_nodes:
        raise ConfigError(f"This run needs srun --nodes={trainer.num_nodes} --ntasks-per-node={devices}.")
    variables = Placement(trainer, node_number(config)).environment(local_rank, shared_meeting_place(config))
    # These cores are the task's own, and are not shared with the node's other workers.
    return variables | ({"DEHAZE_THREADS": str(usable_cores())} if "SLURM_CPUS_PER_TASK" in os.environ else {})
