"""Hydra takes sweepers only from this namespace, and imports all of it at every start, so this only hands over."""

from collections.abc import Mapping
from typing import Any

from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class StudySweeper(Sweeper):
    def __init__(self, params: Mapping[str, Any] | None = None) -> None:
        self.params = params or {}

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.hydra_context, self.task_function, self.config = hydra_context, task_function, config

    def sweep(self, arguments: list[str]) -> None:
        from dehaze_lightning.studies.sweep import sweep

        assert self.config is not None and self.hydra_context is not None
        grid = [f"{key}={values}" for key, values in self.params.items()]
        sweep(self.config, [*grid, *arguments], self.hydra_context, self.task_function)
