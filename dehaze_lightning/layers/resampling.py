"""Resizing as a product with a matrix for each axis.

An export needs this because runtimes disagree on ONNX's `Resize` when it shrinks: some ignore its antialiasing in
silence, and others refuse it. All of them multiply matrices alike.
"""

import torch
from torch import Tensor


def resample(image: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Each matrix is (old length, new length), or (batch, 1, old length, new length)."""
    return ((image @ columns).transpose(2, 3) @ rows).transpose(2, 3)


def cubic_weights(before: int, after: int) -> Tensor:
    """Those of torch's antialiased bicubic mode: Keys's kernel with a = -0.5, widened when shrinking."""
    distance = _distances(before, after) / shrinkage(before, after).clamp(min=1)
    near, far = (1 - distance).relu(), (2 - distance).relu()
    weights = 0.5 * far * far * (far - 1) - near * near * (2 * near - 1)
    return weights / weights.sum(0)


def area_weights(before: int, after: int) -> Tensor:
    """Those of OpenCV's INTER_AREA: the share of each old pixel that a new one covers."""
    covered = ((shrinkage(before, after) + 1) / 2 - _distances(before, after)).clamp(0, 1)
    return covered / covered.sum(0)


def shrinkage(before: int, after: int) -> Tensor:
    """The ratio of two lengths, computed in a way that leaves them free in an export."""
    return torch.full((1,), before).float() / torch.full((1,), after).float()


def _distances(before: int, after: int) -> Tensor:
    """From each old pixel's centre to each new one's, in old pixels. Integers keep this right at any precision."""
    old, new = (2 * torch.arange(length) + 1 for length in (before, after))
    return (old[:, None] * after - new * before).abs().float() * shrinkage(1, 2 * after)
