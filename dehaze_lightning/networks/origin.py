"""Remembering what a network was built from, so that its checkpoints can describe it."""

from collections.abc import Sequence

from torch import nn

from dehaze_lightning.config.specs import Spec, build
from dehaze_lightning.errors import ConfigError

# A network of unknown origin gets this model's defaults: no added blocks, an L1 loss and the quick recipe.
PLAIN_DEFAULTS = "model=gunet_nano"
_ATTRIBUTE = "_dehaze_lightning_origin"


def build_from_spec(spec: Spec, label: str, choices: Sequence[str] = ()) -> nn.Module:
    """`choices` are the Hydra overrides that gave the spec, from which its paper's loss and recipe follow."""
    network = build(spec, label)
    if not isinstance(network, nn.Module):
        raise ConfigError(f"{label} must make a torch Module, not a {type(network).__name__}.")
    setattr(network, _ATTRIBUTE, (spec, list(choices)))
    return network


def spec_of(network: nn.Module) -> Spec | None:
    return getattr(network, _ATTRIBUTE, (None, []))[0]


def choices_of(network: nn.Module) -> list[str]:
    return getattr(network, _ATTRIBUTE, (None, []))[1] or [PLAIN_DEFAULTS]
