"""Stepping out of mixed precision."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor


def without_autocast(x: Tensor) -> AbstractContextManager[object]:
    """Not by `torch.amp.is_autocast_available`, which splits a compiled graph in torch 2.11."""
    return nullcontext() if x.device.type == "meta" else torch.autocast(x.device.type, enabled=False)
