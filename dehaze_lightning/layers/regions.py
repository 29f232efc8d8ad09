"""Covering one side of a grid of patches with overlapping regions, and fading between them."""

import torch
from torch import Tensor

from dehaze_lightning.layers.padding import ceil_div


def cover(patches: int, *, longest: int, overlap: int, patch: int) -> tuple[Tensor, Tensor]:
    """The fewest equal regions of at most `longest` patches that overlap by at least `overlap`.

    Returns the patches of each, (regions, length), and its weight at each of their pixels, (regions, length, patch).
    The weights of a pixel sum to 1, and rise from each region's edges to its middle.
    """
    count = max(1, ceil_div(patches - overlap, longest - overlap))
    length = ceil_div(patches + (count - 1) * overlap, count)
    starts = torch.arange(count) * (patches - length) // max(1, count - 1)
    members = starts[:, None] + torch.arange(length)
    position = torch.arange(length * patch) + 0.5
    weights = torch.minimum(position, position.flip(0)).view(length, patch).expand(count, -1, -1)
    totals = torch.zeros(patches, patch).index_add_(0, members.flatten(), weights.flatten(0, 1))
    return members, weights / totals[members]
