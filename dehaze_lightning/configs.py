"""Finding and composing the Hydra configs that ship with the package."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from dehaze_lightning.errors import ConfigError


def _shipped(name: str) -> Path:
    """A wheel has these folders inside the package, and a checkout has them beside it."""
    package = Path(__file__).resolve().parent
    return package / name if (package / name).is_dir() else package.parent / name


CONFIG_FOLDER = _shipped("conf")


def register_experiments() -> None:
    """Offer `experiments/` as the `experiment` group; Hydra would only find a folder of exactly that name."""
    for file in _shipped("experiments").glob("*.yaml"):
        ConfigStore.instance().store(file.stem, OmegaConf.load(file), group="experiment", package="_global_")


def options(group: str) -> list[str]:
    """The shipped options of a group. Files that start with an underscore are only parts of others."""
    return sorted(file.stem for file in (CONFIG_FOLDER / group).glob("[!_]*.yaml"))


def compose_config(overrides: Sequence[str]) -> dict[str, Any]:
    """The config that `dehaze train` would make of these overrides."""
    register_experiments()
    with initialize_config_dir(str(CONFIG_FOLDER), version_base="1.3"):
        config = compose("config", list(overrides), return_hydra_config=True)
    HydraConfig.instance().set_config(config)  # `choices` reads it
    return resolve(OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"]))


def resolve(config: DictConfig) -> dict[str, Any]:
    if missing := sorted(OmegaConf.missing_keys(config)):
        raise ConfigError(f"Give a value for {', '.join(missing)}.")
    return dict(OmegaConf.to_container(config, resolve=True))  # type: ignore[arg-type]
