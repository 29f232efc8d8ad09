"""The channel and pixel attention of FFA-Net (Qin et al.). Each returns its weights, between 0 and 1.

Paper: https://arxiv.org/abs/1911.07559
"""

from torch import Tensor, nn


class ChannelWeights(nn.Sequential):
    def __init__(self, channels: int, hidden: int, *, bias: bool = True) -> None:
        layers = nn.Linear(channels, max(1, hidden), bias), nn.ReLU(), nn.Linear(max(1, hidden), channels, bias)
        super().__init__(*layers, nn.Sigmoid())

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.mean((2, 3)))[:, :, None, None]


class PixelWeights(nn.Sequential):
    def __init__(self, channels: int) -> None:
        hidden = max(1, channels // 8)
        super().__init__(nn.Conv2d(channels, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, 1, 1), nn.Sigmoid())
