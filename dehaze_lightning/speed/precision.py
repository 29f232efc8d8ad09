"""Stepping out of mixed precision."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor


def without_autocast(x: Tensor) -> AbstractContextManager[object]:
    """A context in which autocast is off for the device of `x`.

    The meta device has no autocast. It is told by name, because `torch.amp.is_autocast_available` would split a
    compiled graph in torch 2.11.
    """
    return nullcontext() if x.device.type == "meta" else torch.autocast(x.device.type, enabled=False)
