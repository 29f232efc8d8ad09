"""Padding that works at any image size."""

from torch import Tensor
from torch.nn import functional as F


def ceil_div(value: int, divisor: int) -> int:
    return (value + divisor - 1) // divisor


def pad_to(x: Tensor, height: int, width: int) -> Tensor:
    """Extend the bottom and right edges by reflection, or by repetition where there is too little to reflect."""
    rows, columns = height - x.shape[-2], width - x.shape[-1]
    if rows == 0 and columns == 0:
        return x
    reflectable = rows < x.shape[-2] and columns < x.shape[-1]
    return F.pad(x, (0, columns, 0, rows), mode="reflect" if reflectable else "replicate")
