"""All that `predict` does to an image, as one module whose operators every ONNX runtime has.

`predict` branches on what it finds in an image. A graph cannot, so here each test is a number from 0 to 1.
"""

import torch
from torch import Tensor, nn

from dehaze_lightning.inference.fields import BLACK, preview_size
from dehaze_lightning.inference.greyness import LUMA, MOST_COLOURED, MOST_TINT
from dehaze_lightning.layers.capabilities import capabilities_of
from dehaze_lightning.layers.colour_field import apply_field
from dehaze_lightning.layers.padding import pad_to_multiple, trim
from dehaze_lightning.layers.resampling import area_weights, resample, shrinkage

_FINENESS = 2048


class Portable(nn.Module):
    """`multiple` is what the network needs the image's sides to be a multiple of, if anything."""

    def __init__(self, network: nn.Module, multiple: int | None) -> None:
        super().__init__()
        self.network, self.multiple = network, multiple

    def forward(self, hazy: Tensor) -> Tensor:
        if capabilities_of(self.network).predicts_field:
            clear = apply_field(self.network.field(_without_bars(_preview(hazy))), hazy)  # type: ignore[operator]
        elif self.multiple:
            clear = trim(self.network(pad_to_multiple(hazy, self.multiple)), hazy)
        else:
            clear = self.network(hazy)
        return _keep_grey(hazy, clear)


def _exceeds(value: Tensor, limit: float) -> Tensor:
    return ((value - limit) * 1e6).clamp(0, 1)


def _keep_grey(hazy: Tensor, clear: Tensor) -> Tensor:
    """As `greyness.keep_grey`."""
    red, green, blue = hazy.split(1, dim=1)
    tint = red.maximum(green).maximum(blue) - red.minimum(green).minimum(blue)
    is_coloured = _exceeds(_exceeds(tint, MOST_TINT).mean((2, 3), keepdim=True), MOST_COLOURED)
    red, green, blue = (clear.clamp(0, 1) - hazy).split(1, dim=1)
    grey = hazy + (LUMA[0] * red + LUMA[1] * green + LUMA[2] * blue)
    return clear * is_coloured + grey * (1 - is_coloured)


def _preview(hazy: Tensor) -> Tensor:
    """As `fields.preview`. An 8-bit image's preview is rounded, which in dense haze moves a result by several levels.

    OpenCV rounds halves up when it shrinks by exactly two, and otherwise to the even number.
    """
    axes = list(zip(hazy.shape[2:], preview_size(*hazy.shape[2:]), strict=True))
    small = resample(hazy, *(area_weights(*axis) for axis in axes))
    row = 255 * hazy[:, :, :1]
    is_deep = _exceeds((row - row.round()).abs().mean((2, 3), keepdim=True).sum(1, keepdim=True), 0.01)
    is_halved = 1 - _exceeds((shrinkage(*axes[0]) - 2).abs() + (shrinkage(*axes[1]) - 2).abs(), 1e-5)
    levels = (small * (255 * _FINENESS)).round() / _FINENESS  # so that a half is exactly a half
    return small * is_deep + (levels + 0.1 * is_halved).round() / 255 * (1 - is_deep)


def _without_bars(small: Tensor) -> Tensor:
    """As `fields.without_bars`."""
    lit = _exceeds(small, BLACK).sum(1, keepdim=True)
    rows, has_rows = _reflection(lit.sum(3, keepdim=True).transpose(2, 3))
    columns, has_columns = _reflection(lit.sum(2, keepdim=True))
    has_bars = has_rows.maximum(has_columns)  # Most pictures are spared the matrices, which bf16 would get wrong.
    return resample(small, rows, columns) * has_bars + small * (1 - has_bars)


def _reflection(lit: Tensor) -> tuple[Tensor, Tensor]:
    """The matrix that fills the bars from the picture, and whether there are any.

    `lit` is (batch, 1, 1, lines), and 0 for a black line.
    """
    line = torch.arange(lit.shape[3], dtype=torch.float32)
    last, other = line.max(), line[:, None]
    inwards = (line - other + 1).clamp(0, 1) + (line + other - last + 1).clamp(0, 1)  # counts from both ends at once
    black = (1 - lit @ inwards).clamp(0, 1).sum(3, keepdim=True)
    has_bars = black.clamp(0, 1) * lit.sum(3, keepdim=True).clamp(0, 1)
    bar = has_bars * (black + 1).minimum((last / 2).floor())
    span = last - 2 * bar  # from the picture's first line to its last
    period = (2 * span).clamp(min=1)
    place = line - bar
    source = bar + (place - period * (place / period + 0.5).floor()).abs()
    return (1 - (source - other).abs()).clamp(0, 1), has_bars
