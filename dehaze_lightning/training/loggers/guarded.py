"""A run's Lightning loggers, behind one guard that keeps their failures from ending it."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, wraps
from pathlib import Path
from typing import Any

import numpy as np
from lightning.pytorch.loggers import CSVLogger, Logger, TensorBoardLogger, WandbLogger

from dehaze_lightning.config.specs import Spec, bind, offer
from dehaze_lightning.errors import ConfigError
from dehaze_lightning.run_files import RunFiles
from dehaze_lightning.terminal import say

_CALLED_BY_LIGHTNING = ("log_metrics", "log_hyperparams", "log_graph", "save", "finalize", "after_save_checkpoint")


@dataclass(frozen=True)
class RunInfo:
    """What loggers are told, unless their own config says otherwise."""

    folder: Path
    name: str = ""
    wandb_id: str | None = None  # It stays the same after a resume.
    group: str | None = None
    step: int = 0  # The steps that are already done.
    kind: str = "train"


def check_loggers(specs: Mapping[str, Spec]) -> None:
    """Only those that are known to do nothing until they are used are built. Others may contact a server at once."""
    for name, spec in specs.items():
        if _is_kind(factory := bind(spec, f"logger.{name}"), CSVLogger, TensorBoardLogger, WandbLogger):
            _build(factory, name, RunInfo(Path()))


def showing_tables(specs: Mapping[str, Spec]) -> dict[str, Spec]:
    return {name: spec for name, spec in specs.items() if _is_kind(bind(spec, f"logger.{name}"), WandbLogger)}


def agents_run_id() -> str | None:
    """The id that `wandb agent` gave this command. W&B then uses it for every run that the command opens."""
    return os.environ.get("WANDB_RUN_ID") if os.environ.get("WANDB_SWEEP_ID") else None


class GuardedLoggers:
    """Reports each logger's first failure, and keeps trying it in case the failure passes."""

    def __init__(self, specs: Mapping[str, Spec], run: RunInfo) -> None:
        if agents_run_id() and run.folder == RunFiles(run.folder.parent).first_stage:
            # The sweep would take a first stage's scores for those of its trial.
            specs = {name: spec for name, spec in specs.items() if name not in showing_tables(specs)}
        self.named = {name: _build(bind(spec, f"logger.{name}"), name, run) for name, spec in specs.items()}
        self._reported: set[str] = set()
        # Callbacks look at a logger's class and reach into it, so each keeps its type and has its methods wrapped.
        for name, logger in self.named.items():
            for method in _CALLED_BY_LIGHTNING:
                setattr(logger, method, self._guarded(name, getattr(logger, method)))

    def start(self, config: Mapping[str, Any]) -> None:
        """A logger that cannot even start is left out."""
        started = {}
        for name, logger in self.named.items():
            with self._guard(name):
                if isinstance(logger, WandbLogger):  # A run then has its config from its first record on.
                    logger._wandb_init["config"] = {**config, **(logger._wandb_init.get("config") or {})}
                _ = logger.experiment if hasattr(type(logger), "experiment") else None  # type: ignore[attr-defined]
                started[name] = logger
                logger.log_hyperparams(json.loads(json.dumps(config)))
        self.named = started

    @property
    def wandb_id(self) -> str | None:
        """The id that W&B really used. Under a sweep's agent, it is not the one that was asked for."""
        return next((logger.version for _, logger in self._of_kind(WandbLogger)), None)

    def log(self, step: int, values: Mapping[str, float]) -> None:
        for logger in self.named.values():
            logger.log_metrics(dict(values), step)

    def show(self, step: int, key: str, picture: np.ndarray) -> None:
        for name, logger in self._of_kind(WandbLogger):
            with self._guard(name):
                import wandb

                logger.log_metrics({key: wandb.Image(picture, file_type="jpg")}, step)
        for name, logger in self._of_kind(TensorBoardLogger):
            with self._guard(name):
                logger.experiment.add_image(key, picture, step, dataformats="HWC")

    def tabulate(self, key: str, rows: Sequence[Mapping[str, Any]]) -> None:
        for name, logger in self._of_kind(WandbLogger):
            with self._guard(name):
                import wandb

                columns = list(dict.fromkeys(column for row in rows for column in row))
                data = [[row.get(column) for column in columns] for row in rows]
                logger.log_metrics({key: wandb.Table([*columns], data, allow_mixed_types=True)})

    def keep_model(self, weights: Path) -> None:
        for name, logger in self._of_kind(WandbLogger):
            if getattr(logger, "uploads_weights", False) or logger._log_model:
                with self._guard(name):
                    logger.experiment.log_artifact(weights, name=f"model-{logger.version}", type="model")

    def finish(self, *, failed: bool) -> None:
        for logger in self.named.values():
            logger.finalize("failed" if failed else "success")
        # Lightning leaves a W&B run open, and a grid's processes end without the handlers that would close it.
        for name, logger in self._of_kind(WandbLogger):
            with self._guard(name):
                import wandb

                try:
                    logger.experiment.finish(exit_code=int(failed))
                finally:
                    wandb.run = None  # If it failed to finish, the next run of this process must not try to.
                    wandb.teardown()

    def _of_kind(self, kind: type[Logger]) -> list[tuple[str, Any]]:
        return [(name, logger) for name, logger in self.named.items() if isinstance(logger, kind)]

    def _guarded(self, name: str, method: Callable[..., None]) -> Callable[..., None]:
        @wraps(method)
        def call(*args: Any, **kwargs: Any) -> None:
            with self._guard(name):
                method(*args, **kwargs)

        return call

    @contextmanager
    def _guard(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if name not in self._reported:
                say(f"The logger failed ({name}: {type(error).__name__}: {error}). The run's own files are complete.")
            self._reported.add(name)


def _is_kind(factory: partial[Any], *kinds: type) -> bool:
    return isinstance(factory.func, type) and issubclass(factory.func, kinds)


def _build(factory: partial[Any], name: str, run: RunInfo) -> Logger:
    if _is_kind(factory, WandbLogger):
        told = {"name": run.name, "id": run.wandb_id, "group": run.group, "job_type": run.kind}
        factory = partial(factory, **{key: value for key, value in told.items() if factory.keywords.get(key) is None})
    elif _is_kind(factory, TensorBoardLogger):  # This hides what an earlier attempt logged after its last checkpoint.
        factory = partial(factory, purge_step=factory.keywords.get("purge_step", run.step + 1))
    try:
        logger = offer(factory, save_dir=str(run.folder))()
    except (ValueError, TypeError, ImportError) as error:
        raise ConfigError(f"Cannot build logger.{name}: {error}") from error
    if not isinstance(logger, Logger):
        raise ConfigError(f"logger.{name} is a {type(logger).__name__}, not a Lightning logger.")
    return logger
