"""Bringing what release 0.1 stored up to date, as it is read. The files themselves are left as they are."""

from functools import cache
from typing import Any

from dehaze_lightning.config.composing import compose_config
from dehaze_lightning.training.settings import RECIPE_SCHEDULER, USUAL_CHOICES, recipe_optimizer

_DASHBOARDS = "dehaze_lightning.training.dashboards."
_LOGGERS = {
    f"{_DASHBOARDS}base.Dashboard": "csv",
    f"{_DASHBOARDS}tensorboard.TensorBoardDashboard": "tensorboard",
    f"{_DASHBOARDS}weights_and_biases.WandbDashboard": "wandb",
}


def is_from_first_release(config: dict[str, Any]) -> bool:
    return "optimizer" not in config


def current_config(config: dict[str, Any]) -> dict[str, Any]:
    """A run's `config.yaml`, as this release would have written it."""
    if not is_from_first_release(config):
        return config
    links = {f"optimizer.{key}": f"recipe.{key}" for key in ("betas", "decoupled_weight_decay")}
    links |= {f"loss.{name}.crop": "data.crop" for name, term in config["loss"].items() if "crop" in term}
    return config | {
        "choices": config["choices"] | USUAL_CHOICES,
        "optimizer": recipe_optimizer(config["recipe"]),
        "scheduler": dict(RECIPE_SCHEDULER),
        "logger": _current_logger(config["logger"]),
        "data": renamed_test_root(config["data"], ""),
        "links": links,
    }


def renamed_test_root(data: dict[str, Any], prefix: str) -> dict[str, Any]:
    """What was `test_root` is now `test_part`. Only the source that reads folders had it."""
    return {f"{prefix}test_part" if key == f"{prefix}test_root" else key: value for key, value in data.items()}


def _current_logger(spec: dict[str, Any]) -> dict[str, Any]:
    if (name := _LOGGERS.get(spec.get("_target_", ""))) is None:
        return spec
    options = {key: value for key, value in spec.items() if key != "_target_"}
    return {key: shipped | options for key, shipped in _shipped_logger(name).items()}


@cache
def _shipped_logger(name: str) -> dict[str, Any]:
    return dict(compose_config([f"logger={name}"]).get("logger", {}))


def current_checkpoint(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """The time and the sums for the next logged row were kept by a callback of their own."""
    if (recorded := checkpoint.get("callbacks", {}).pop("Recorder", None)) is not None:
        checkpoint["callbacks"]["Checkpoints"] |= {"seconds": recorded["seconds"], "stopped_early": False}
        checkpoint["running_sums"] = recorded["sums"]
    return checkpoint
