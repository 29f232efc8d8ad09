"""Finding and composing the Hydra configs that ship with the package."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePath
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

from dehaze_lightning.config.paths import PATH_KEYS
from dehaze_lightning.config.yaml_files import files_read_as_saved
from dehaze_lightning.errors import ConfigError, unknown_setting


def _shipped(name: str) -> Path:
    """A wheel has these folders inside the package, and a checkout has them beside it."""
    package = Path(__file__).resolve().parents[1]
    return package / name if (package / name).is_dir() else package.parent / name


CONFIG_FOLDER = _shipped("conf")


def register_experiments() -> None:
    """`experiments/` is registered as the `experiment` group; Hydra would only find a folder of exactly that name."""
    for file in _shipped("experiments").glob("*.yaml"):
        if file.name not in ConfigStore.instance().repo.get("experiment", ()):
            ConfigStore.instance().store(file.stem, OmegaConf.load(file), group="experiment", package="_global_")


def options(group: str) -> list[str]:
    """The shipped options of a group."""
    return sorted(file.stem for file in (CONFIG_FOLDER / group).glob("*.yaml"))


def compose_config(overrides: Sequence[str], values: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """The config that `dehaze train` would make of these overrides. `values` are set by dotted key, as they are.

    Hydra's `compose` needs its one global instance, which a caller that is itself a Hydra application already holds.
    """
    if any("experiment=" in override for override in overrides):
        register_experiments()
    setup_globals()
    with files_read_as_saved(), explained_config_errors():
        loader = ConfigLoaderImpl(create_config_search_path(str(CONFIG_FOLDER)))
        config = loader.load_configuration("config", list(overrides), RunMode.RUN, from_shell=False)
        for key, value in (values or {}).items():
            OmegaConf.update(config, key, _not_interpolated(value), merge=False, force_add=True)
        return resolve(config)


def _not_interpolated(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_not_interpolated(each) for each in value]
    if isinstance(value, Mapping):
        return {key: _not_interpolated(each) for key, each in value.items()}
    return str(value).replace("${", r"\${") if isinstance(value, str | PurePath) else value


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
        links = dict(_links(OmegaConf.to_container(config)))
        resolved: Any = OmegaConf.to_container(config, resolve=True)
        return {**resolved, "links": links}
    finally:
        running.cfg = before


def _links(node: object, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each key that only copies another, such as `${data.crop}`, so that a stored config can follow a change."""
    for key, value in node.items() if isinstance(node, dict) else ():
        if isinstance(value, str) and (link := re.fullmatch(r"\$\{(\w[\w.]*)\}", value)):
            yield f"{prefix}{key}", link[1]
        yield from _links(value, f"{prefix}{key}.")


def quoted(text: str) -> str:
    """`text` as the value of an override, to be taken as it is."""
    return QuotedString(text, Quote.single).with_quotes()


def literal(text: str) -> str:
    """The same, and not to be interpolated either."""
    return quoted(text.replace("${", r"\${"))


def as_typed(override: str) -> str:
    """An override without the prefix and the quotes that our command line adds by itself."""
    return re.sub(r"^([\w.]+)='([\w./~ -]+)'$", _unquote_path, override.removeprefix("++"))


def _unquote_path(found: re.Match[str]) -> str:
    return f"{found[1]}={found[2]}" if found[1] in PATH_KEYS and found[2] != "null" else found[0]


@contextmanager
def explained_config_errors() -> Iterator[None]:
    try:
        yield
    except (CompactHydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise ConfigError(_explain(error)) from error
    except ValueError as error:
        if not str(error).startswith("Config group override"):
            raise
        raise ConfigError("A group takes the name of one of its options, and not null or a number.") from error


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
