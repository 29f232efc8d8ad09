"""Dynamic convolution: each image gets its own mixture of several kernels.

From Chen et al., "Dynamic Convolution: Attention over Convolution Kernels".
"""

import torch
from timm.layers import CondConv2d
from torch import Tensor, nn
from torch.nn import functional as F

from dehaze_lightning.layers.standard_conv import StandardConv
from dehaze_lightning.layers.whole_image import channel_means


class DynamicConv(nn.Module):
    """The mixture is a softmax whose temperature falls to 1 over the first `cooling` of training.

    The kernels start as small variations on the plain convolution that the layer replaces.
    """

    temperature: Tensor

    def __init__(
        self, in_channels: int, out_channels: int, *, kernels: int = 4, temperature: float = 34, cooling: float = 0.1
    ) -> None:
        super().__init__()
        if kernels < 2 or temperature < 1 or not 0 < cooling <= 1:
            raise ValueError("dynamic convolution needs 2 or more kernels, temperature >= 1 and cooling in (0, 1]")
        plain = StandardConv(in_channels, out_channels)
        self.conv = CondConv2d(in_channels, out_channels, 3, padding=0, bias=True, num_experts=kernels)
        with torch.no_grad():
            for name, start in plain.named_parameters():
                spread = start.std() if start.numel() > 1 else start.abs()
                variations = 0.3 * spread * torch.randn(kernels, start.numel())
                self.conv.get_parameter(name).copy_(start.flatten() + variations - variations.mean(0))
        self.router = nn.Sequential(nn.Linear(in_channels, kernels, bias=False), nn.ReLU(), nn.Linear(kernels, kernels))
        self.first_temperature, self.cooling = temperature, cooling
        self.register_buffer("temperature", torch.tensor(float(temperature)))  # stored, because inference needs it

    def set_progress(self, fraction: float) -> None:
        self.temperature.fill_(1 + (self.first_temperature - 1) * max(0.0, 1 - fraction / self.cooling))

    def forward(self, x: Tensor) -> Tensor:
        mixture = (self.router(channel_means(x)) / self.temperature).softmax(1)
        return self.conv(F.pad(x, (1, 1, 1, 1), mode="reflect"), mixture)
