"""The size and arithmetic of a network."""

import json
from contextlib import suppress
from copy import deepcopy

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from dehaze_lightning.components import Spec
from dehaze_lightning.source_code import source_hash
from dehaze_lightning.storage import cache_folder, digest, write_text


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def remembered_macs(network: nn.Module, spec: Spec) -> int:
    """`count_macs` takes seconds, so its answer is kept until the network's settings or code change."""
    entry = cache_folder() / "macs" / digest(json.dumps([spec, source_hash(network)], sort_keys=True).encode())
    with suppress(OSError, ValueError):
        return int(entry.read_bytes())
    macs = count_macs(network)
    with suppress(OSError):
        write_text(entry, str(macs))
    return macs


def count_macs(network: nn.Module, side: int = 256) -> int:
    """Multiply-accumulates in convolutions, matrix products and attention, for one square image."""
    # Shapes alone are enough, and on the meta device attention is not fused, so the counter sees it.
    shapes_only = deepcopy(network).to("meta").eval()
    with FlopCounterMode(display=False) as counter:
        shapes_only(torch.empty(1, 3, side, side, device="meta"))
    return counter.get_total_flops() // 2
