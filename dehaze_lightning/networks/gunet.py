"""gUNet (Song et al., "Rethinking Performance Gains in Image Dehazing Networks"), with swappable parts.

With a snake convolution first, a cross attention block in every residual block and coordinate attention after
each fusion, it is CCDF-gUNet (Sensors 24:3422).
"""

from torch import Tensor, nn

from dehaze_lightning.layers.checkpointing import Checkpointable
from dehaze_lightning.layers.gated_conv import GatedConv
from dehaze_lightning.layers.padding import ceil_div, pad_to
from dehaze_lightning.layers.parts import PartFactory, build_part
from dehaze_lightning.layers.sk_fusion import SKFusion
from dehaze_lightning.layers.standard_conv import StandardConv

_SCALES = (1, 2, 4)  # of the levels that have a skip connection
_BOTTLENECK_SCALE = 8
_SMALLEST_SIDE = 3 * _BOTTLENECK_SCALE  # a 5x5 kernel reflects two pixels, so the bottleneck needs three


class ResidualBlock(Checkpointable):
    def __init__(self, channels: int, attention: nn.Module, *, gain: float) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(channels)
        self.conv = GatedConv(channels, gain=gain)
        self.attention = attention

    def forward(self, x: Tensor) -> Tensor:
        return self.attention(x + self.recomputable(self.conv, self.norm(x)))


class Level(nn.Module):
    """One resolution of the U: the way down, and the way back up."""

    def __init__(self, channels: int, *, encoder: nn.Module, decoder: nn.Module, attention: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder
        self.skip = nn.Conv2d(channels, channels, 1)
        self.down = nn.Conv2d(channels, 2 * channels, 2, stride=2)
        self.up = nn.Sequential(nn.Conv2d(2 * channels, 4 * channels, 1), nn.PixelShuffle(2))
        self.fusion = SKFusion(channels)
        self.attention = attention
        self.decoder = decoder

    def descend(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = self.encoder(x)
        return self.down(x), self.skip(x)

    def ascend(self, x: Tensor, skip: Tensor) -> Tensor:
        return self.decoder(self.attention(self.fusion(self.up(x), skip)))


class GUNet(nn.Module):
    """Seven stages of `depth` blocks (twice that in the middle), `width` to 8 * `width` channels wide."""

    def __init__(
        self,
        *,
        width: int,
        depth: int,
        first_conv: PartFactory = StandardConv,
        block_attention: PartFactory | None = None,
        fusion_attention: PartFactory | None = None,
    ) -> None:
        super().__init__()
        if width < 1 or depth < 1:
            raise ValueError("width and depth must be positive")
        all_blocks = 8 * depth
        gain = (8 * all_blocks) ** -0.25

        def stage(scale: int, blocks: int) -> nn.Module:
            attentions = [build_part(block_attention, width * scale, scale=scale) for _ in range(blocks)]
            return nn.Sequential(*(ResidualBlock(width * scale, attention, gain=gain) for attention in attentions))

        self.first_conv = build_part(first_conv, 3, width)
        levels = [
            Level(
                width * scale,
                encoder=stage(scale, depth),
                decoder=stage(scale, depth),
                attention=build_part(fusion_attention, width * scale, scale=scale),
            )
            for scale in _SCALES
        ]
        self.levels = nn.ModuleList(levels)
        self.bottleneck = stage(_BOTTLENECK_SCALE, 2 * depth)
        self.last_conv = StandardConv(width, 3)

    def forward(self, hazy: Tensor) -> Tensor:
        height, width = hazy.shape[2:]
        x = self.first_conv(pad_to(2 * hazy - 1, _padded(height), _padded(width)))
        levels = [level for level in self.levels if isinstance(level, Level)]
        skips = []
        for level in levels:
            x, skip = level.descend(x)
            skips.append(skip)
        x = self.bottleneck(x)
        for level in reversed(levels):
            x = level.ascend(x, skips.pop())
        return hazy + self.last_conv(x)[:, :, :height, :width] / 2  # the residual is on the [-1, 1] scale


def _padded(side: int) -> int:
    return max(_SMALLEST_SIDE, ceil_div(side, _BOTTLENECK_SCALE) * _BOTTLENECK_SCALE)
