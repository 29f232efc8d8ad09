"""Selective-kernel fusion of a decoder's features with a skip connection, as in gUNet (Song et al.).

Paper: https://arxiv.org/abs/2209.11448
"""

from torch import Tensor, nn

from dehaze_lightning.layers.whole_image import channel_means


class SKFusion(nn.Module):
    """Mixes two feature maps channel by channel, with weights from their pooled sum."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(channels // 8, 4)
        self.select = nn.Sequential(
            nn.Linear(channels, hidden, bias=False), nn.ReLU(), nn.Linear(hidden, 2 * channels, bias=False)
        )

    def forward(self, main: Tensor, skip: Tensor) -> Tensor:
        for_main, for_skip = self.select(channel_means(main) + channel_means(skip)).chunk(2, dim=1)
        share = (for_main - for_skip).sigmoid()  # a softmax over two branches
        return skip.lerp(main, share[:, :, None, None])
