"""How the `attention` and `conv` sections of a config reach a network.

Both sections hold arguments for the model's class. A model's file may link those arguments to them, as in
`first_conv: ${oc.select:conv.first_conv,{}}`, so that `hydra.utils.instantiate(cfg.model)` builds the whole network.
"""

from collections.abc import Mapping
from typing import Any

from dehaze_lightning.config.specs import Spec, unknown_arguments
from dehaze_lightning.errors import ConfigError

_USUAL_PARTS = ("first_conv", "block_attention", "fusion_attention", "shallow_attention")


def without_parts(config: Mapping[str, Any]) -> dict[str, Any]:
    """The `model` section of a resolved config without its links, so that a run stores and counts each part once."""
    model = dict(config["model"])
    for group in ("attention", "conv"):
        for key, part in config[group].items():
            if key in model and model[key] == part:
                del model[key]
            elif key in model and str(model.get("_target_")).startswith("dehaze_lightning."):
                raise ConfigError(f"model.{key} would be replaced by {group}.{key}. Set {group}.{key} instead.")
    return {key: value for key, value in model.items() if not (key in _USUAL_PARTS and value == {})}


def check_parts(model: Spec, attention: Spec, conv: Spec, choices: Mapping[str, Any]) -> None:
    """Refuse a block that the network has no place for. This imports its class, which reading a stored run must not."""
    for group, parts in (("attention", attention), ("conv", conv)):
        if "_target_" in model and unknown_arguments({"_target_": model["_target_"], **parts}, "model"):
            raise ConfigError(f"model={choices['model']} cannot use {group}={choices[group]}.")
