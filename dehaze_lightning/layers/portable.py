"""Three operations for which Apple's GPUs (MPS) lack a kernel in torch 2.11, rebuilt from simpler ones.

MPS cannot sample with `padding_mode="border"`, has no gradient for `grid_sample` or the deformable convolution, and
pools only to sizes that divide the input's. CPUs and CUDA keep torch's own kernels, which are faster.
"""

import math
from itertools import product
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional as F

if TYPE_CHECKING:  # torchvision takes a second to import
    from torchvision.ops import DeformConv2d


def has_every_kernel(x: Tensor) -> bool:
    return x.device.type in ("cpu", "cuda")


def grid_sample(x: Tensor, grid: Tensor, *, border: bool, align_corners: bool) -> Tensor:
    """`F.grid_sample` with linear interpolation. Outside `x` it reads the nearest edge with `border`, or else zeros."""
    if has_every_kernel(x):
        return F.grid_sample(x, grid, padding_mode="border" if border else "zeros", align_corners=align_corners)
    places = []
    for side, place in zip(x.shape[2:], reversed(grid.unbind(-1)), strict=True):  # a grid names the last axis first
        place = (place + 1) / 2 * (side - 1) if align_corners else ((place + 1) * side - 1) / 2
        places.append(place.clamp(0, side - 1) if border else place)
    return _read_at(x, places)


def _read_at(x: Tensor, places: list[Tensor]) -> Tensor:
    """Interpolate (batch, channels, *sides) at fractional indices, given as one (batch, ...) tensor for each side."""
    flat, corners = x.flatten(2), []
    for corner in product((0, 1), repeat=len(places)):
        index, weights = torch.zeros_like(places[0], dtype=torch.int64), []
        for side, place, is_upper in zip(x.shape[2:], places, corner, strict=True):
            lower = place.detach().floor()
            pixel = lower.long() + is_upper
            weights.append((place - lower if is_upper else 1 - (place - lower)) * ((pixel >= 0) & (pixel < side)))
            index = index * side + pixel.clamp(0, side - 1)
        values = flat.gather(2, index.flatten(1)[:, None].expand(-1, x.shape[1], -1))
        corners.append(values.unflatten(2, index.shape[1:]) * math.prod(weight[:, None] for weight in weights))
    return sum(corners[1:], corners[0])


def deformable_conv(layer: "DeformConv2d", x: Tensor, offsets: Tensor, mask: Tensor) -> Tensor:
    """`layer(x, offsets, mask)`, for a 3x3 layer that keeps the height and width."""
    if has_every_kernel(x) or not layer.training:
        return layer(x, offsets, mask)
    batch, _, height, width = x.shape
    down, across = offsets.reshape(-1, 3, 3, 2, height, width).unbind(3)  # (batch * groups, 3, 3, height, width)
    taps, rows, columns = (torch.arange(length, device=x.device) for length in (3, height, width))
    places = [down + (taps - 1).view(3, 1, 1, 1) + rows[:, None], across + (taps - 1).view(3, 1, 1) + columns]
    read = _read_at(x.reshape(len(down), -1, height, width), places) * mask.reshape(down.shape)[:, None]
    return F.conv2d(read.reshape(batch, -1, height, width), layer.weight.flatten(1)[:, :, None, None], layer.bias)


def adaptive_mean(x: Tensor, size: tuple[int, ...]) -> Tensor:
    """`F.adaptive_avg_pool2d`."""
    sides = list(zip(x.shape[-2:], size, strict=True))
    if has_every_kernel(x) or all(old % new == 0 for old, new in sides) or all(new % old == 0 for old, new in sides):
        return F.adaptive_avg_pool2d(x, (size[0], size[1]))
    by_row, by_column = (_averaging_matrix(old, new, x) for old, new in sides)
    return by_row @ x @ by_column.T


def _averaging_matrix(old: int, new: int, like: Tensor) -> Tensor:
    """(new, old): each new cell is the mean of the old pixels that it touches."""
    pixel, cell = torch.arange(old, device=like.device), torch.arange(new, device=like.device)[:, None]
    touches = (((pixel + 1) * new > cell * old) & (pixel * new < (cell + 1) * old)).to(like.dtype)
    return touches / touches.sum(1, keepdim=True)
