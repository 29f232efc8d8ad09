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
    starts = torch.arange(count, device=device) * (patches - length) // at_least(1, count - 1)
    members = starts[:, None] + torch.arange(length, device=device)
    position = torch.arange(length * patch, device=device) + 0.5
    weights = torch.minimum(position, position.flip(0)).view(length, patch).expand(count, -1, -1)
    totals = add_at(torch.zeros(patches, patch, device=device), 0, members.flatten(), weights.flatten(0, 1))
    return members, weights / totals[members]


def add_at(totals: Tensor, axis: int, places: Tensor, values: Tensor) -> Tensor:
    """Add `values` to `totals` at `places`, as `index_add_` does.

    An exported graph uses `scatter_add_`, because `index_add_` becomes a ScatterND, and ONNX Runtime's threads race in
    that where places repeat.
    """
    if not torch.compiler.is_exporting():
        return totals.index_add_(axis, places, values)
    return totals.scatter_add_(axis, places.view(-1, *[1] * (values.ndim - axis - 1)).expand_as(values), values)
