"""Making networks and data modules by name, for scripts and notebooks."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from dehaze_lightning.config.composing import compose_config, options
from dehaze_lightning.errors import ConfigError

if TYPE_CHECKING:
    from torch import nn

    from dehaze_lightning.data.module import PairDataModule


def list_models() -> list[str]:
    """The names that `create_model` and `model=` take."""
    return options("model")


def create_model(
    model: str | Callable[..., nn.Module], *, attention: str | None = None, conv: str | None = None, **arguments: Any
) -> nn.Module:
    """A network with fresh weights, as a plain torch module. `arguments` replace those in its config file.

    `model` may also be a class of your own. Its checkpoints then say how it is built, so that `load` can open them.
    """
    from dehaze_lightning.networks.origin import PLAIN_DEFAULTS, build_from_spec
    from dehaze_lightning.networks.parts import check_parts, without_parts

    choices = [f"{group}={name}" for group, name in (("attention", attention), ("conv", conv)) if name is not None]
    if isinstance(model, str):
        config = compose_config(choices := [f"model={model}", *choices])
        own = without_parts(config)
    else:
        config = compose_config(choices := [PLAIN_DEFAULTS, *choices])
        own = {"_target_": f"{model.__module__}.{model.__qualname__}"}
        config["choices"]["model"] = model.__qualname__
    check_parts(own, config["attention"], config["conv"], config["choices"])
    return build_from_spec(own | config["attention"] | config["conv"] | arguments, "model", choices)


def create_datamodule(data: Any = "demo", *, seed: int = 0, augment: Any = "flip", **settings: Any) -> PairDataModule:
    """A LightningDataModule for an option of the `data` group, or for a Dataset of your own.

    `settings` are the keys under `data`, such as `root`, `crop` and `batch_size`. `augment` is an option of the
    `augment` group, an albumentations pipeline, or a function of the hazy and the clear tensor. `seed` decides the
    order of the samples and their crops, and never the split.
    """
    from pydantic import ValidationError

    from dehaze_lightning.config.sections import explain_invalid
    from dehaze_lightning.config.specs import build
    from dehaze_lightning.data.augmenting import Augmentation
    from dehaze_lightning.data.module import DataSettings, PairDataModule
    from dehaze_lightning.data.own_data import as_pair_set
    from dehaze_lightning.training.settings import with_absolute_paths

    for key in {"test_root", "unpaired"} & settings.keys():
        raise ConfigError(f"{key} belongs to `dehaze train`. In a script, make a data module for each set.")
    names = [f"{group}={name}" for group, name in (("data", data), ("augment", augment)) if isinstance(name, str)]
    values = {"val_crop": None, "val_pairs": None} | settings
    config = compose_config(names, {f"data.{key}": value for key, value in values.items()})
    try:
        checked = DataSettings.model_validate(with_absolute_paths(config["data"]))
    except ValidationError as error:
        raise ConfigError(explain_invalid(error, DataSettings)) from None
    if not isinstance(data, str) and (unknown := settings.keys() - DataSettings.model_fields.keys()):
        raise ConfigError(f"Unknown setting {min(unknown)}: a Dataset of your own does not take it.")
    pairs = as_pair_set(build(checked.source, "data") if isinstance(data, str) else data)
    if isinstance(augment, str):
        augment = build(config["augment"], "augment") if config.get("augment") else None
    module = PairDataModule(pairs, checked, seed=seed, augmentation=None if augment is None else Augmentation(augment))
    module.check()
    return module
