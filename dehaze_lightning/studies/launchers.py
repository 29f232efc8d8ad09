"""Handing a grid's cells to Hydra's launcher, set up for how cells use devices."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, open_dict, read_write

from dehaze_lightning.config.composing import literal
from dehaze_lightning.config.trainer_settings import TrainerSettings
from dehaze_lightning.distributed.outside import refuse_multirun_under_torchrun
from dehaze_lightning.distributed.placement import visible_gpus
from dehaze_lightning.distributed.slots import Slots
from dehaze_lightning.hardware import pick_device, usable_cores
from dehaze_lightning.studies.cell_job import hand_over
from dehaze_lightning.terminal import counted, say

_SIDE_BY_SIDE = ("joblib", "submitit_local")
_ON_A_CLUSTER = 4
_TIME_LIMITS = 100  # A cell may reach this many, and resumes after each.
_SUBMITITS_MINUTES, _UNLIMITED_MINUTES = 60, 10 * 365 * 24 * 60


@dataclass(frozen=True)
class Launcher:
    master: DictConfig
    context: HydraContext
    job: TaskFunction

    def __post_init__(self) -> None:
        refuse_multirun_under_torchrun()

    @property
    def name(self) -> str:
        return str(self.master.hydra.runtime.choices["hydra/launcher"])

    @property
    def is_remote(self) -> bool:
        return self.name not in ("basic", *_SIDE_BY_SIDE)

    def launch(self, configs: Sequence[Mapping[str, Any]], folder: Path, trainer: TrainerSettings) -> None:
        size = min(len(configs), self.room(trainer)) if self.name in _SIDE_BY_SIDE else 1
        self._configure(folder, trainer, size)
        launcher = Plugins.instance().instantiate_launcher(self.context, self.job, self.master)
        shared = [f"hydra.sweep.dir={literal(str(folder))}"]
        if self.name == "submitit_local":  # It hides every GPU from its jobs.
            shared.append(f"++hydra.job.env_set.CUDA_VISIBLE_DEVICES={literal(','.join(visible_gpus()))}")
        if self.name.startswith("submitit"):
            say(f"Submitting {counted(len(configs), 'job')}; their logs go to {folder / '.submitit'}.")
        with self._hand_over_folder(folder) as place:
            jobs = [f"study.job={literal(str(hand_over(config, place)))}" for config in configs]
            try:
                with Slots.open(size) if self.name in _SIDE_BY_SIDE else nullcontext() as slots:
                    if slots:
                        shared += [f"++study.slots_folder={literal(str(slots.folder))}", f"++study.slots={size}"]
                    for returned in launcher.launch([[job, *shared] for job in jobs], 0):
                        returned.return_value  # noqa: B018 (This raises what the job raised.)
            except Exception as error:  # The cells' own folders say how far each got.
                say(f"The launcher failed: {type(error).__name__}: {error}")

    @contextmanager
    def _hand_over_folder(self, study_folder: Path) -> Iterator[Path]:
        """A cluster's jobs outlive this command, so their settings wait in the study until each removes its own."""
        if not self.is_remote:
            with tempfile.TemporaryDirectory() as scratch:
                yield Path(scratch)
            return
        yield study_folder / ".jobs"
        with suppress(OSError):  # Another command's jobs may still be queued.
            (study_folder / ".jobs").rmdir()

    def room(self, trainer: TrainerSettings) -> int:
        """How many cells run at once. For a cluster it is a guess, which only a search uses."""
        if self.name not in _SIDE_BY_SIDE:
            return _ON_A_CLUSTER if self.is_remote else 1
        if (asked := self.master.hydra.launcher.get("n_jobs", -1)) > 0:
            return asked
        on_gpu = pick_device(trainer.accelerator).type == "cuda"
        if on_gpu and isinstance(trainer.devices, list):  # Every cell would take these same GPUs.
            return 1
        return max(1, (torch.cuda.device_count() if on_gpu else usable_cores()) // trainer.device_count())

    def _configure(self, folder: Path, trainer: TrainerSettings, slots: int) -> None:
        options = self.master.hydra.launcher
        with read_write(self.master.hydra), open_dict(self.master):
            self.master.hydra.sweep.dir = str(folder).replace("${", r"\${")
            if self.name == "joblib":
                options.n_jobs, options.batch_size = slots, 1  # A batch would hold cells back behind a slow one.
            elif self.name == "submitit_local":
                # Nobody is queueing for this machine, and a job's wait for a slot would count against its limit.
                is_typed = any("launcher.timeout_min=" in line for line in self.master.hydra.overrides.hydra)
                if options.timeout_min == _SUBMITITS_MINUTES and not is_typed:
                    options.timeout_min = _UNLIMITED_MINUTES
            elif self.name == "submitit_slurm":
                options.nodes, options.tasks_per_node = trainer.num_nodes, 1  # A task starts its node's workers.
                options.max_num_timeout = options.max_num_timeout or _TIME_LIMITS
