"""GCANet (Chen et al., "Gated Context Aggregation Network for Image Dehazing and Deraining").

Authors' code: https://github.com/cddlyf/GCANet
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dehaze_lightning.layers.basic import Residual, Stack, check_positive, conv
from dehaze_lightning.layers.capabilities import Capabilities
from dehaze_lightning.layers.group_norm import GroupNorm
from dehaze_lightning.layers.padding import pad_to_multiple, trim
from dehaze_lightning.speed.depthwise import depthwise


def _instance_norm(channels: int) -> nn.Module:
    return GroupNorm(channels, channels)


class Smoothing(nn.Module):
    """One filter for all channels, which fills the gaps that a dilated kernel skips. Starts as the identity."""

    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(F.pad(torch.ones(1, 1, 1, 1), [dilation - 1] * 4))

    def forward(self, x: Tensor) -> Tensor:
        return depthwise(F.pad(x, [self.weight.shape[2] // 2] * 4), self.weight.repeat(x.shape[1], 1, 1, 1))


def _context_block(channels: int, dilation: int) -> nn.Module:
    def half() -> list[nn.Module]:
        dilated = nn.Conv2d(channels, channels, 3, padding=dilation, dilation=dilation, bias=False)
        return [Smoothing(dilation) if dilation > 1 else nn.Identity(), dilated, _instance_norm(channels)]

    return nn.Sequential(Residual(*half(), nn.ReLU(), *half()), nn.ReLU())


def _edges(image: Tensor) -> Tensor:
    """Each pixel's mean absolute difference from its four neighbours. A neighbour outside the image adds 0."""
    across, down = (image.diff(dim=axis).abs().mean(1, keepdim=True) for axis in (3, 2))
    return (F.pad(across, (0, 1)) + F.pad(across, (1, 0)) + F.pad(down, (0, 0, 0, 1)) + F.pad(down, (0, 0, 1, 0))) / 4


class GCANet(nn.Module):
    """Works on the 0-255 scale, and at half resolution between its first and last layers."""

    capabilities = Capabilities(has_dense_convs=True)

    def __init__(self, *, width: int = 64) -> None:
        super().__init__()
        check_positive(width=width)

        def normalised(*layers: nn.Module) -> nn.Module:
            return nn.Sequential(*(nn.Sequential(layer, _instance_norm(width), nn.ReLU()) for layer in layers))

        self.encoder = normalised(
            conv(4, width, bias=False), conv(width, width, bias=False), conv(width, width, stride=2, bias=False)
        )
        self.near = Stack(*(_context_block(width, dilation) for dilation in (2, 2, 2, 4)))
        self.far = Stack(*(_context_block(width, dilation) for dilation in (4, 4, 1)))
        self.gates = conv(3 * width, 3)
        self.decoder = normalised(nn.ConvTranspose2d(width, width, 4, 2, 1), conv(width, width))
        self.last_conv = conv(width, 3, 1)

    def forward(self, hazy: Tensor) -> Tensor:
        image = 255 * pad_to_multiple(hazy, 4)
        low = self.encoder(torch.cat([image, _edges(image)], dim=1) - 128)
        middle = self.near(low)
        high = self.far(middle)
        gates = self.gates(torch.cat([low, middle, high], dim=1)).chunk(3, dim=1)
        residual = self.last_conv(self.decoder(gates[0] * low + gates[1] * middle + gates[2] * high))
        return hazy + trim(residual, hazy).float() / 255
