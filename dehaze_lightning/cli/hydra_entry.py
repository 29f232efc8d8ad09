"""Handing `dehaze train` to Hydra, and each of Hydra's jobs to a run."""

import os
import re
import sys
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import hydra
import typer
import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.errors import CompactHydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from dehaze_lightning.cli.overrides import quote_arguments
from dehaze_lightning.configs import CONFIG_FOLDER, register_experiments, resolve
from dehaze_lightning.errors import USER_ERRORS, ConfigError, describe_error, exit_with
from dehaze_lightning.terminal import say


def run_hydra(arguments: Sequence[str]) -> None:
    register_experiments()
    os.environ["HYDRA_FULL_ERROR"] = "1"  # makes Hydra pass exceptions on instead of printing them
    if any(argument.startswith("resume=") for argument in arguments):
        # The stored config may have keys that the default one lacks. Unknown keys are still refused, by `Settings`.
        arguments = [re.sub(r"^(?=\w+\.[\w.]+=)", "++", argument) for argument in arguments]
    typed, sys.argv = sys.argv, [sys.argv[0], *quote_arguments(arguments)]
    try:
        hydra.main(config_path=str(CONFIG_FOLDER), config_name="config", version_base="1.3")(_job)()
    except (CompactHydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise ConfigError(_explain(error)) from error
    finally:
        sys.argv = typed


def _job(composed: DictConfig) -> None:
    try:
        _train(composed)
    except USER_ERRORS as error:
        if HydraConfig.get().mode == RunMode.RUN:
            exit_with(error)  # before Hydra adds its own report
        say(describe_error(error))  # now, because Hydra holds a multirun's errors until its end
        raise


def _train(composed: DictConfig) -> None:
    from dehaze_lightning.training.run import Run, describe_result
    from dehaze_lightning.training.settings import Settings

    config = resolve(composed)
    if config["resume"] is not None:
        config = _resumed(Path(config["resume"]).expanduser(), config, HydraConfig.get().overrides.task)
    run = Run(Settings.parse(config))
    typer.echo(describe_result(run.execute(), run.folder))


def _resumed(path: Path, composed: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """A run's stored config, with whatever else this command sets. The run refuses changes to its result."""
    from dehaze_lightning.training.run_folder import RunFolder

    config = RunFolder(path).read_config()
    for override in overrides:
        *sections, key = override.partition("=")[0].lstrip("+~").split(".")
        source, target = composed, config
        for section in sections:
            source, target = source.get(section, {}), target.get(section, {})
        if key in source:
            target[key] = source[key]
    return config | {"run_dir": str(path)}


def _explain(error: Exception) -> str:
    if isinstance(error, MissingConfigException) and error.options:
        group, _, option = str(error.missing_cfg_file).rpartition("/")
        choices = ", ".join(name for name in error.options if not name.startswith("_"))
        return f"There is no {group}={option}. Choose from: {choices}."
    if unknown := re.match(r"Could not override '([^']+)'", str(error)):
        return f"Unknown setting {unknown[1]}. {_suggestion(unknown[1], error.__cause__)}"
    return str(error).partition("\nConfig search path")[0].strip()


def _suggestion(key: str, cause: BaseException | None) -> str:
    if key in ("data.root", "data.hazy", "data.clear"):
        return "The demo data has no folder; add data=folder."
    siblings = getattr(cause, "parent_node", None) or ()
    close = get_close_matches(key.rpartition(".")[2], [str(name) for name in siblings], n=1)
    return f"Did you mean {close[0]}?" if close else "`dehaze train --help` lists the settings."
