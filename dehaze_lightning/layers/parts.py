"""Construction of a network's swappable parts."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import nn

PartFactory = Callable[..., nn.Module]
Layer = TypeVar("Layer", bound=nn.Module)


def build_part(factory: PartFactory | None, *args: Any, **kwargs: Any) -> nn.Module:
    """Build a part, or an identity for `None`, on a random stream of its own.

    Every choice takes exactly one number from the global stream. So for one seed, all variants of a network
    start from the same backbone weights, and an ablation compares parts rather than initialisations.
    """
    seed = int(torch.randint(2**62, (), device="cpu"))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return nn.Identity() if factory is None else factory(*args, **kwargs)


def zeroed(layer: Layer) -> Layer:
    """Silence the last layer of an added branch, so that training starts from the network without it."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer
