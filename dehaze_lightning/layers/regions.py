"""Covering one side of a grid of patches with overlapping regions, and fading between them."""

import torch
from torch import Tensor

from dehaze_lightning.layers.padding import at_least, ceil_div


def cover(
    patches: int, *, longest: int, overlap: int, patch: int, device: torch.device | None = None
) -> tuple[Tensor, Tensor]:
    """The fewest equal regions of at most `longest` patches that overlap by at least `overlap`.

    Returns the patches of each, (regions, length), and its weight at each of their pixels, (regions, length, patch).
    The weights of a pixel sum to 1, and rise from each region's edges to its middle.
    """
    count = at_least(1, ceil_div(patches - overlap, longest - overlap))
    length = ceil_div(patches + (count - 1) * overlap, count)
    spread = torch.arange(count, device=device) * (patches - length)
    starts = spread.div(at_least(1, count - 1), rounding_mode="trunc")  # In an export, // needs what OpenCV refuses.
    members = starts[:, None] + torch.arange(length, device=device)
    position = torch.arange(length * patch, device=device) + 0.5
    weights = torch.minimum(position, position.flip(0)).view(length, patch).expand(count, -1, -1)
    if torch.compiler.is_exporting():
        totals = sum_at(weights.flatten(0, 1).T, members.flatten(), patches).T
        return members, weights / totals.index_select(0, members.flatten()).view(weights.shape)
    totals = torch.zeros(patches, patch, device=device).index_add_(0, members.flatten(), weights.flatten(0, 1))
    return members, weights / totals[members]


def sum_at(values: Tensor, places: Tensor, length: int) -> Tensor:
    """Add up the last axis of `values` at `places` along a new one of `length`, as a product with a matrix.

    An export needs this because ONNX's own operators are not portable where places repeat:
    OpenCV refuses one, and ONNX Runtime's threads race in the other.
    """
    distances = places.float()[:, None] - torch.arange(length, device=places.device).float()
    return values @ (1 - distances.abs()).relu()
