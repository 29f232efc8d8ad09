"""Handing `dehaze train` to Hydra, and each of Hydra's jobs to a run."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import hydra
import typer
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from dehaze_lightning.cli.overrides import quote_arguments
from dehaze_lightning.config.composing import CONFIG_FOLDER, explained_config_errors, prepare_hydra, resolve
from dehaze_lightning.errors import ConfigError, exit_on_user_errors
from dehaze_lightning.terminal import counted, say


def run_hydra(arguments: Sequence[str]) -> None:
    prepare_hydra()
    os.environ["HYDRA_FULL_ERROR"] = "1"  # makes Hydra pass exceptions on instead of printing them
    arguments = ["dry_run=true" if argument == "--dry-run" else argument for argument in arguments]
    typed, sys.argv = sys.argv, [sys.argv[0], *quote_arguments(arguments)]
    try:
        with explained_config_errors():
            hydra.main(config_path=str(CONFIG_FOLDER), config_name="config", version_base="1.3")(_job)()
    finally:
        sys.argv = typed


def _job(composed: DictConfig) -> None:
    with exit_on_user_errors():  # before Hydra adds its own report
        _dispatch(composed)


def _dispatch(composed: DictConfig) -> None:
    with explained_config_errors():
        config = resolve(composed)
    if config["study"]["cell"] is not None:
        from dehaze_lightning.studies.cell_job import run_cell

        run_cell(config)
    elif config["resume"] is not None or config["repeat"] is not None:
        _train(_from_stored(config, HydraConfig.get().overrides.task))
    else:
        _train(config)


def _train(config: dict[str, Any]) -> None:
    from dehaze_lightning.distributed.launcher import launch
    from dehaze_lightning.training.run import Run
    from dehaze_lightning.training.runtime import check_devices
    from dehaze_lightning.training.settings import Settings
    from dehaze_lightning.training.summary import describe_result

    settings = Settings.parse(config)
    if settings.dry_run:
        run = Run(settings)
        status = (run.folder.read_result() or {}).get("status", "new")
        typer.echo(f"{run.folder.path}: {status}, {counted(run.schedule.steps, 'step')}")
    elif settings.trainer.devices * settings.trainer.num_nodes == 1:
        run = Run(settings)
        typer.echo(describe_result(run.execute(), run.folder))
    else:
        check_devices(settings.trainer)
        if failure := launch(config):
            if not failure.is_explained or os.environ.get("DEHAZE_TRACEBACK"):
                say(failure.traceback)
            sys.exit(failure.message)


def _from_stored(composed: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """A run's stored config, with the keys that this command sets. A resumed run refuses changes to its result."""
    from dehaze_lightning.training.run_folder import RunFolder

    path = Path(composed["resume"] or composed["repeat"]).expanduser()
    elsewhere = composed["run_dir"] and Path(composed["run_dir"]).expanduser().resolve() != path.resolve()
    if composed["resume"] and (composed["repeat"] or elsewhere):
        raise ConfigError("resume continues a run where it is. For its settings in a new run_dir, use repeat alone.")
    config = RunFolder(path).read_config() | {"run_dir": composed["resume"]}
    for override in overrides:
        *sections, key = override.partition("=")[0].lstrip("+~").split(".")
        if not sections and key in config["choices"]:
            if composed["choices"][key] != config["choices"][key]:
                raise ConfigError(f"{path} has {key}={config['choices'][key]}. Only single keys can be changed.")
            continue
        source, target = composed, config
        for section in sections:
            source, target = source.get(section, {}), target.setdefault(section, {})
        if key in source:
            target[key] = source[key]
    return config
