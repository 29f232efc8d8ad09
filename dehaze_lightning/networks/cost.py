"""The size and arithmetic of a network."""

from copy import deepcopy

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def count_macs(network: nn.Module, side: int = 256) -> int:
    """Multiply-accumulates in convolutions, matrix products and attention, for one square image."""
    # Shapes alone are enough, and on the meta device attention is not fused, so the counter sees it.
    shapes_only = deepcopy(network).to("meta").eval()
    with FlopCounterMode(display=False) as counter:
        shapes_only(torch.empty(1, 3, side, side, device="meta"))
    return counter.get_total_flops() // 2
