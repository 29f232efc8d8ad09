"""SFSNiD (Cong et al., "A Semi-supervised Nighttime Dehazing Baseline with Spatial-Frequency Aware and Realistic
Brightness Constraint").

Authors' code: https://github.com/Xiaofeng-life/SFSNiD
"""

from typing import Any

import torch
from torch import Tensor, nn

from dehaze_lightning.layers.basic import Residual, Stack, conv, start_small
from dehaze_lightning.layers.capabilities import Capabilities
from dehaze_lightning.layers.group_norm import GroupNorm
from dehaze_lightning.layers.padding import ceil_div, pad_to_multiple, trim
from dehaze_lightning.layers.spectral import SpectralFilter, polar_spectrum
from dehaze_lightning.layers.windows import ReflectedWindows
from dehaze_lightning.speed.depthwise import DepthwiseConv

# DehazeFormer scales its initial weights by (8 * blocks) ** -0.25. The authors use the value for six at any depth.
_GAIN = 48**-0.25


def _convs(channels: int) -> nn.Module:
    return Residual(conv(channels, channels), nn.GELU(), conv(channels, channels), conv(channels, channels))


class SpectralAttention(nn.Module):
    """Window attention whose queries, keys and values are each filtered in frequency first."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels)
        self.filters = nn.ModuleList(SpectralFilter(channels) for _ in range(3))
        self.qkv = nn.ModuleList(conv(channels, channels, 1) for _ in range(3))
        self.windows = ReflectedWindows(heads=2, shifted=False)
        self.local = DepthwiseConv(channels)
        self.project = conv(channels, channels, 1)
        start_small(self, _GAIN)

    def forward(self, x: Tensor) -> Tensor:
        normalised = self.norm(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        spectrum = polar_spectrum(normalised)
        qkv = [mix(normalised + each(normalised, spectrum)) for each, mix in zip(self.filters, self.qkv, strict=True)]
        return x + self.project(self.windows(torch.cat(qkv, dim=1)) + self.local(qkv[2]))


class TwoDomains(nn.Module):
    """Filters features in space and in frequency, side by side. It takes the place of a transformer's MLP."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.spatial, self.filter = _convs(channels), SpectralFilter(channels)
        self.merge = conv(2 * channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.merge(torch.cat([self.spatial(x), self.filter(x, polar_spectrum(x))], dim=1))


class SFSNiD(nn.Module):
    """Three levels, each of which reads the image at its own size and predicts it."""

    capabilities = Capabilities(
        provides=("pyramid",), cannot_export="ONNX Runtime cannot run its inverse Fourier transforms at a free size"
    )

    def __init__(self, *, width: int = 32, depth: int = 3) -> None:
        super().__init__()
        if depth < 1 or width < 2 or width % 2:
            raise ValueError("depth must be positive, and width even")
        widths = [width, 2 * width, 4 * width]

        def stage(channels: int) -> nn.Module:
            return Stack(*(nn.Sequential(SpectralAttention(channels), TwoDomains(channels)) for _ in range(depth)))

        self.read = nn.ModuleList(
            nn.Sequential(conv(3, n), nn.GELU(), _convs(n), GroupNorm(n, n) if n > width else nn.Identity())
            for n in widths
        )
        self.encoder, self.decoder = (nn.ModuleList(map(stage, widths)) for _ in range(2))
        self.down = nn.ModuleList(nn.Sequential(conv(n, 2 * n, stride=2), nn.GELU()) for n in widths[:2])
        self.merge_down = nn.ModuleList(conv(4 * n, 2 * n) for n in widths[:2])
        self.up = nn.ModuleList(nn.Sequential(nn.ConvTranspose2d(2 * n, n, 4, 2, 1), nn.GELU()) for n in widths[:2])
        self.merge_up = nn.ModuleList(nn.Sequential(conv(2 * n, n, 1), nn.GELU()) for n in widths[:2])
        self.predict = nn.ModuleList(nn.Sequential(_convs(n), conv(n, 3)) for n in widths)

    def decoded(self, hazy: Tensor) -> list[Tensor]:
        """The decoder's features, finest first."""
        image = pad_to_multiple(hazy, 4, smallest=12)
        skips = [self.encoder[0](self.read[0](image))]
        for level in (1, 2):
            seen = self.read[level](image[:, :, :: 2**level, :: 2**level])
            merged = self.merge_down[level - 1](torch.cat([self.down[level - 1](skips[-1]), seen], dim=1))
            skips.append(self.encoder[level](merged))
        features = [self.decoder[2](skips.pop())]
        for level in (1, 0):
            merged = self.merge_up[level](torch.cat([self.up[level](features[0]), skips.pop()], dim=1))
            features.insert(0, self.decoder[level](merged))
        return features

    def forward(self, hazy: Tensor) -> Tensor:
        return trim(self.predict[0](self.decoded(hazy)[0]), hazy)

    def detailed(self, hazy: Tensor, clear: Tensor, teacher: nn.Module | None) -> dict[str, Any]:
        height, width = hazy.shape[2:]
        pyramid = [
            predict(features)[:, :, : ceil_div(height, 2**level), : ceil_div(width, 2**level)]
            for level, (predict, features) in enumerate(zip(self.predict, self.decoded(hazy), strict=True))
        ]
        return {"output": pyramid[0], "pyramid": pyramid}
