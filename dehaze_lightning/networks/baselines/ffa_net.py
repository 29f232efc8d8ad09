"""FFA-Net (Qin et al., "Feature Fusion Attention Network for Single Image Dehazing").

Paper: https://arxiv.org/abs/1911.07559
"""

import torch
from torch import Tensor, nn

from dehaze_lightning.layers.basic import Residual, Stack, check_positive, conv
from dehaze_lightning.layers.capabilities import Capabilities
from dehaze_lightning.layers.feature_attention import ChannelWeights, PixelWeights

_GROUPS = 3


class AttentionBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.convs = nn.Sequential(Residual(conv(channels, channels), nn.ReLU()), conv(channels, channels))
        self.by_channel = ChannelWeights(channels, channels // 8)
        self.by_pixel = PixelWeights(channels)

    def forward(self, x: Tensor) -> Tensor:
        change = self.convs(x)
        change = change * self.by_channel(change)
        return torch.addcmul(x, change, self.by_pixel(change))


class FFANet(nn.Module):
    """Three groups of `depth` blocks, all at full resolution."""

    capabilities = Capabilities(has_dense_convs=True)
    mean: Tensor
    deviation: Tensor

    def __init__(self, *, width: int = 64, depth: int = 19) -> None:
        super().__init__()
        check_positive(width=width, depth=depth)
        self.register_buffer("mean", torch.tensor([0.64, 0.6, 0.58]).view(3, 1, 1), persistent=False)
        self.register_buffer("deviation", torch.tensor([0.14, 0.15, 0.152]).view(3, 1, 1), persistent=False)
        self.first_conv = conv(3, width)
        self.groups = nn.ModuleList(
            Residual(Stack(*(AttentionBlock(width) for _ in range(depth))), conv(width, width)) for _ in range(_GROUPS)
        )
        self.by_channel = ChannelWeights(_GROUPS * width, width // 16)
        self.by_pixel = PixelWeights(width)
        self.last_convs = nn.Sequential(conv(width, width), conv(width, 3))

    def forward(self, hazy: Tensor) -> Tensor:
        standardised = (hazy - self.mean) / self.deviation
        x, stages = self.first_conv(standardised), []
        for group in self.groups:
            stages.append(x := group(x))
        weights = self.by_channel(torch.cat(stages, dim=1)).chunk(_GROUPS, dim=1)
        fused = weights[0] * stages[0] + weights[1] * stages[1] + weights[2] * stages[2]
        # The authors' residual is the standardised image, although the target is in [0, 1].
        return standardised + self.last_convs(fused * self.by_pixel(fused))
