"""DAT (Wang et al., "Non-Homogeneous Dehazing Algorithm Based on Fusion of Dual Attention and Transformer").

A reconstruction from the abstract, which names three parts: a convolutional network with channel and pixel attention
in parallel, Transformer blocks for deep features, and an adaptive fusion of the two. All else is our choice.
"""

import torch
from torch import Tensor, nn

from dehaze_lightning.layers.basic import Permute, Stack, check_positive, conv, shuffle_up
from dehaze_lightning.layers.feature_attention import ChannelWeights, PixelWeights
from dehaze_lightning.layers.padding import pad_to_multiple, trim
from dehaze_lightning.layers.standard_conv import StandardConv
from dehaze_lightning.layers.swappable import zeroed
from dehaze_lightning.layers.windows import SwinBlock


class DualAttentionBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.convs = nn.Sequential(StandardConv(channels, channels), nn.ReLU(), StandardConv(channels, channels))
        self.by_channel = ChannelWeights(channels, max(4, channels // 8))
        self.by_pixel = PixelWeights(channels)

    def forward(self, x: Tensor) -> Tensor:
        change = self.convs(x)
        return torch.addcmul(x, change, (self.by_channel(change) + self.by_pixel(change)) / 2)


class DAT(nn.Module):
    """`depth` attention blocks at full resolution, then twice as many Swin blocks at a quarter of it."""

    def __init__(self, *, width: int = 32, depth: int = 4) -> None:
        super().__init__()
        check_positive(width=width, depth=depth)
        self.shallow = nn.Sequential(StandardConv(3, width), Stack(*(DualAttentionBlock(width) for _ in range(depth))))
        self.deep = nn.Sequential(
            nn.Conv2d(width, 4 * width, 4, 4),
            Permute([0, 2, 3, 1]),
            Stack(*(SwinBlock(4 * width, heads=4, side=8, shifted=n % 2 == 1) for n in range(2 * depth))),
            Permute([0, 3, 1, 2]),
            shuffle_up(4 * width, 2 * width),
            shuffle_up(2 * width, width),
        )
        self.share = nn.Sequential(conv(2 * width, width, 1), nn.Sigmoid())
        self.last = nn.Sequential(StandardConv(width, width), nn.ReLU(), zeroed(StandardConv(width, 3)))

    def forward(self, hazy: Tensor) -> Tensor:
        shallow = self.shallow(pad_to_multiple(2 * hazy - 1, 4))
        deep = self.deep(shallow)
        fused = shallow + self.share(torch.cat([shallow, deep], dim=1)) * (deep - shallow)
        return hazy + trim(self.last(fused), hazy)
