"""Finding and composing the Hydra configs that ship with the package."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.utils import setup_globals
from hydra.errors import CompactHydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dehaze_lightning.config.yaml_files import read_files_as_saved
from dehaze_lightning.errors import ConfigError, unknown_setting


def _shipped(name: str) -> Path:
    """A wheel has these folders inside the package, and a checkout has them beside it."""
    package = Path(__file__).resolve().parents[1]
    return package / name if (package / name).is_dir() else package.parent / name


CONFIG_FOLDER = _shipped("conf")


def prepare_hydra() -> None:
    """`experiments/` is registered as the `experiment` group; Hydra would only find a folder of exactly that name."""
    read_files_as_saved()
    for file in _shipped("experiments").glob("*.yaml"):
        ConfigStore.instance().store(file.stem, OmegaConf.load(file), group="experiment", package="_global_")


def options(group: str) -> list[str]:
    """The shipped options of a group."""
    return sorted(file.stem for file in (CONFIG_FOLDER / group).glob("*.yaml"))


def compose_config(overrides: Sequence[str]) -> dict[str, Any]:
    """The config that `dehaze train` would make of these overrides.

    Hydra's `compose` needs its one global instance, which a caller that is itself a Hydra application already holds.
    """
    prepare_hydra()
    setup_globals()
    loader = ConfigLoaderImpl(create_config_search_path(str(CONFIG_FOLDER)))
    with explained_config_errors():
        return resolve(loader.load_configuration("config", list(overrides), RunMode.RUN, from_shell=False))


def resolve(config: DictConfig) -> dict[str, Any]:
    """Plain values for a composed config, without its `hydra` section."""
    running = HydraConfig.instance()
    before = running.cfg
    if "hydra" in config:
        running.set_config(config)  # `choices` reads it.
    try:
        config = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        if missing := sorted(OmegaConf.missing_keys(config)):
            raise ConfigError(f"Give a value for {', '.join(missing)}.")
        return dict(OmegaConf.to_container(config, resolve=True))  # type: ignore[arg-type]
    finally:
        running.cfg = before


def quoted(text: str) -> str:
    """`text` as the value of an override, to be taken as it is."""
    return QuotedString(text, Quote.single).with_quotes()


def literal(text: str) -> str:
    """The same, and not to be interpolated either."""
    return quoted(text.replace("${", r"\${"))


@contextmanager
def explained_config_errors() -> Iterator[None]:
    try:
        yield
    except (CompactHydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise ConfigError(_explain(error)) from error


def _explain(error: Exception) -> str:
    if isinstance(error, MissingConfigException) and error.options:
        group, _, option = str(error.missing_cfg_file).rpartition("/")
        extra = " The joblib and submitit launchers are extras: see docs/studies.md." if "launcher" in group else ""
        return f"There is no {group}={option}. Choose from: {', '.join(error.options)}.{extra}"
    if isinstance(error, yaml.MarkedYAMLError) and (mark := error.problem_mark):
        return f"{mark.name}, line {mark.line + 1}, is not valid YAML: {error.problem}."
    if isinstance(error, OverrideParseException):
        return f"Cannot read {error.override}. Write a setting as KEY=VALUE, with no spaces."
    if swept := re.match("Ambiguous value for argument '(.*)'", str(error)):
        return f"{swept[1]} has several values. Add -m for a multirun, or put them in brackets for a list."
    if unknown := re.match(r"Could not override '([^']+)'", str(error)):
        return unknown_setting(unknown[1], map(str, getattr(error.__cause__, "parent_node", None) or ()))
    return str(error).partition("\nConfig search path")[0].strip()
