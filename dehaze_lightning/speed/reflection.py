"""Reflecting an image's edges quickly."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from dehaze_lightning.speed.precision import without_autocast


def reflect(x: Tensor, top: int, bottom: int, left: int, right: int) -> Tensor:
    """Pad `x` by reflecting its edges. Each margin must be less than the image's side."""
    margins = [left, right, top, bottom]
    with without_autocast(x):  # on a CPU, autocast would copy the image to fp32 and back
        if x.requires_grad and x.device.type == "cpu" and torch.compiler.is_compiling():
            return _Reflect.apply(x, margins)
        return F.pad(x, margins, mode="reflect")


class _Reflect(torch.autograd.Function):
    """Keeps torch's own kernel for the gradient, which is ten times as fast as the one that Inductor writes."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, margins: list[int]) -> Tensor:
        ctx.margins = margins
        return F.pad(x, margins, mode="reflect")

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _folded_back(gradient, ctx.margins), None


def _unpadded_like(padded: Tensor, margins: list[int]) -> Tensor:
    (batch, channels, height, width), (left, right, top, bottom) = padded.shape, margins
    return padded.new_empty(batch, height - top - bottom, width - left - right, channels).permute(0, 3, 1, 2)


@torch.library.custom_op("dehaze_lightning::folded_back", mutates_args=())
def _folded_back(gradient: Tensor, margins: list[int]) -> Tensor:
    folded = torch.ops.aten.reflection_pad2d_backward(gradient, _unpadded_like(gradient, margins), margins)
    return folded.contiguous(memory_format=torch.channels_last)


_folded_back.register_fake(_unpadded_like)
