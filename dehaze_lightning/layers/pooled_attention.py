"""Attention from average and max pooling: CBAM (Woo et al.), and SIA-MT's serial integrated attention.

http://openaccess.thecvf.com/content_ECCV_2018/html/Sanghyun_Woo_Convolutional_Block_Attention_ECCV_2018_paper.html
http://dx.doi.org/10.20517/ces.2024.95
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dehaze_lightning.layers.padding import ceil_div, pad_to_multiple
from dehaze_lightning.layers.swappable import UnitGate, bottleneck, zeroed
from dehaze_lightning.layers.whole_image import channel_means, over_image


class ChannelGate(nn.Module):
    """One weight per channel, from a shared MLP over the channel's mean and its maximum.

    A maximum grows with the image, so it is taken in regions of `region` image pixels a side and averaged.
    On a training crop, or with `region=None`, that is the plain maximum.
    """

    def __init__(self, channels: int, *, scale: int, region: int | None, reduction: int) -> None:
        super().__init__()
        self.region = None if region is None else ceil_div(ceil_div(region, 8) * 8, scale)  # crops are padded to 8
        self.mlp = bottleneck(channels, channels, reduction=reduction)
        self.gate = UnitGate()

    def forward(self, x: Tensor) -> Tensor:
        logits = self.mlp(channel_means(x)) + self.mlp(over_image(self._peaks, x))
        return x * self.gate(logits)[:, :, None, None]

    def _peaks(self, x: Tensor) -> Tensor:
        if self.region is None or (not torch.compiler.is_exporting() and max(x.shape[2:]) <= self.region):
            return x.amax((2, 3))
        return F.max_pool2d(pad_to_multiple(x, self.region), self.region).mean((2, 3))


class SpatialGate(nn.Module):
    """One weight per pixel, from a 7x7 convolution over the mean and the maximum of the channels."""

    def __init__(self, *, batch_norm: bool) -> None:
        super().__init__()
        conv = nn.Conv2d(2, 1, 7, padding=3, padding_mode="replicate", bias=not batch_norm)
        self.logit = nn.Sequential(conv, nn.BatchNorm2d(1)) if batch_norm else nn.Sequential(conv)
        zeroed(self.logit[-1])
        self.gate = UnitGate()

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(self.logit(torch.stack([x.mean(1), x.amax(1)], dim=1)))


class PooledAttention(nn.Sequential):
    """The gates named in `order`, one after the other."""

    def __init__(
        self,
        channels: int,
        *,
        order: Sequence[str],
        scale: int = 1,
        region: int | None = None,
        reduction: int = 16,
        batch_norm: bool = False,
    ) -> None:
        if not set(order) <= {"channel", "spatial"}:
            raise ValueError(f"order takes channel and spatial, not {order}")
        super().__init__(
            *(
                ChannelGate(channels, scale=scale, region=region, reduction=reduction)
                if name == "channel"
                else SpatialGate(batch_norm=batch_norm)
                for name in order
            )
        )
