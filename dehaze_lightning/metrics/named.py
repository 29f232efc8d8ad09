"""The metrics that `--metric` names on the command line."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omegaconf import DictConfig, OmegaConf

from dehaze_lightning.config.composing import CONFIG_FOLDER, explained_config_errors, options
from dehaze_lightning.errors import ConfigError
from dehaze_lightning.metrics.own_metrics import build_metrics

if TYPE_CHECKING:
    from torchmetrics import Metric

_FILE_KEYS = ("parameters", "weights")


def named_metrics(choices: Sequence[str]) -> dict[str, Metric]:
    """Each choice is an option of the `metrics` group, NAME=FILE for one that needs a file, or a user's YAML file."""
    config: dict[str, Any] = {}
    for choice in choices:
        for name, spec in _specs(choice).items():
            if config.setdefault(name, spec) != spec:
                raise ConfigError(f"--metric gives {name} twice, in different ways.")
    return build_metrics(config)


def _specs(choice: str) -> dict[str, Any]:
    if choice.lower().endswith((".yaml", ".yml")):
        return _read(Path(choice).expanduser())
    name, _, file = choice.partition("=")
    if (name := name.lower()) not in (shipped := [each for each in options("metrics") if each != "none"]):
        raise ConfigError(f"There is no metric {name}. Give a YAML file of your own, or one of: {', '.join(shipped)}.")
    return _read(CONFIG_FOLDER / "metrics" / f"{name}.yaml", name, file)


def _read(path: Path, shipped_name: str | None = None, file: str = "") -> dict[str, Any]:
    with explained_config_errors():
        config = OmegaConf.load(path)
        if not isinstance(config, DictConfig) or not config or "_target_" in config:
            raise ConfigError(f"{path} must map each metric's name to its settings, as in `mae: {{_target_: ...}}`.")
        specs: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=shipped_name is None)
    if shipped_name is None:
        return specs
    spec = specs[shipped_name]
    key = next((key for key in _FILE_KEYS if key in spec), None)
    if key and file:
        spec[key] = file  # only now, so that nothing in a file's name is taken for an interpolation
    elif file:
        raise ConfigError(f"The metric {shipped_name} takes no file.")
    elif key and spec[key] == "???":
        raise ConfigError(
            f"{shipped_name} needs its authors' {key}: --metric {shipped_name}=PATH. See docs/scoring.md."
        )
    return specs
