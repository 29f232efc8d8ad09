"""Depthwise convolution with a quick gradient. On a CPU, torch's takes ten times as long as the forward pass."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dehaze_lightning.speed.reflection import reflect


def depthwise(padded: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Convolve each channel with its own (1, size, size) kernel. The caller has already padded the input."""
    if padded.device.type == "cpu" and torch.is_grad_enabled() and weight.requires_grad:
        return _Depthwise.apply(padded, weight, bias)
    return F.conv2d(padded, weight, bias, groups=len(weight))


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, padded: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(padded, weight)
        ctx.has_bias = bias is not None
        return F.conv2d(padded, weight, bias, groups=len(weight))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        padded, weight = ctx.saved_tensors
        gradient = gradient.contiguous(memory_format=torch.channels_last)
        for_input = F.conv2d(
            gradient, weight.flip(2, 3).to(gradient.dtype), None, 1, weight.shape[2] - 1, 1, len(weight)
        )
        for_bias = gradient.sum((0, 2, 3)) if ctx.has_bias else None
        return for_input, _kernel_gradient(padded.to(gradient.dtype), gradient, weight.dtype), for_bias


def _kernel_gradient(padded: Tensor, gradient: Tensor, dtype: torch.dtype) -> Tensor:
    """The gradient of the kernels: the input's correlation with the output's gradient, summed over the batch.

    Both ways of computing it add up 16-bit products in fp32.
    """
    _, channels, height, width = gradient.shape
    size = padded.shape[2] - height + 1
    if torch.compiler.is_compiling() and size <= 5:  # these fuse into one pass over both tensors
        pixels, weights = (each.to(dtype).permute(0, 2, 3, 1) for each in (padded, gradient))
        taps = [(pixels[:, y : y + height, x : x + width] * weights).sum(2) for y in range(size) for x in range(size)]
        return torch.stack(taps).sum((1, 2)).T.reshape(channels, 1, size, size)
    images = [
        F.conv2d(image, each[:, None], groups=channels) for image, each in zip(padded.split(1), gradient, strict=True)
    ]
    return torch.cat(images).sum(0, dtype=dtype)[:, None]


class DepthwiseConv(nn.Conv2d):
    """A convolution of each channel by itself: by default 5x5, with reflected edges."""

    def __init__(self, channels: int, size: int = 5, *, bias: bool = True, edges: str = "reflect") -> None:
        super().__init__(channels, channels, size, groups=channels, bias=bias)
        self.edges = edges

    def forward(self, x: Tensor) -> Tensor:
        margin = self.kernel_size[0] // 2
        if self.edges == "reflect":
            return depthwise(reflect(x, *[margin] * 4), self.weight, self.bias)
        if not torch.is_grad_enabled():  # torch's convolution pads with zeros at no extra cost
            return F.conv2d(x, self.weight, self.bias, padding=margin, groups=self.groups)
        return depthwise(F.pad(x, [margin] * 4), self.weight, self.bias)
