"""Handing a grid's cells to Hydra's launcher, set up for how cells use devices."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, open_dict, read_write

from dehaze_lightning.config.composing import literal
from dehaze_lightning.distributed.slots import Crew
from dehaze_lightning.hardware import pick_device, usable_cores
from dehaze_lightning.studies.cell_job import hand_over
from dehaze_lightning.terminal import counted, say
from dehaze_lightning.training.trainer_settings import TrainerSettings

_SIDE_BY_SIDE = ("joblib", "submitit_local")
_ON_A_CLUSTER = 4
_TIME_LIMITS = 100  # that a cell may reach, resuming after each


@dataclass(frozen=True)
class Launcher:
    master: DictConfig
    context: HydraContext
    job: TaskFunction

    @property
    def name(self) -> str:
        return str(self.master.hydra.runtime.choices["hydra/launcher"])

    @property
    def is_remote(self) -> bool:
        return self.name not in ("basic", *_SIDE_BY_SIDE)

    def launch(self, configs: Sequence[Mapping[str, Any]], folder: Path, trainer: TrainerSettings) -> None:
        place = f"hydra.sweep.dir={literal(str(folder))}"
        jobs = [[f"study.job={literal(str(hand_over(config, folder)))}", place] for config in configs]
        slots = min(len(jobs), self.room(trainer)) if self.name in _SIDE_BY_SIDE else 1
        self._configure(folder, trainer, slots)
        launcher = Plugins.instance().instantiate_launcher(self.context, self.job, self.master)
        if self.name.startswith("submitit"):
            say(f"Submitting {counted(len(jobs), 'job')}; their logs go to {folder / '.submitit'}.")
        try:
            with Crew.hire() if self.name in _SIDE_BY_SIDE else nullcontext() as crew:
                extras = [f"++study.crew={literal(str(crew.folder))}", f"++study.slots={slots}"] if crew else []
                for returned in launcher.launch([[*overrides, *extras] for overrides in jobs], 0):
                    returned.return_value  # noqa: B018 (raises what the job raised)
        except Exception as error:  # the cells' own folders say how far each got
            say(f"The launcher failed: {type(error).__name__}: {error}")

    def room(self, trainer: TrainerSettings) -> int:
        """How many cells run at once. For a cluster it is a guess, which only a search uses."""
        if self.name not in _SIDE_BY_SIDE:
            return _ON_A_CLUSTER if self.is_remote else 1
        if (asked := self.master.hydra.launcher.get("n_jobs", -1)) > 0:
            return asked
        on_gpu = pick_device(trainer.accelerator).type == "cuda"
        return max(1, (torch.cuda.device_count() if on_gpu else usable_cores()) // trainer.device_count())

    def _configure(self, folder: Path, trainer: TrainerSettings, slots: int) -> None:
        options = self.master.hydra.launcher
        with read_write(self.master.hydra), open_dict(self.master):
            self.master.hydra.sweep.dir = str(folder).replace("${", r"\${")
            if self.name == "joblib":
                options.n_jobs, options.batch_size = slots, 1  # a batch would hold cells back behind a slow one
            elif self.name == "submitit_slurm":
                options.nodes, options.tasks_per_node = trainer.num_nodes, 1  # a task starts its node's ranks
                options.max_num_timeout = options.max_num_timeout or _TIME_LIMITS
