"""gUNet (Song et al., "Rethinking Performance Gains in Image Dehazing Networks"), with swappable parts.

With a snake convolution first, a cross attention block in every residual block and coordinate attention after each
fusion, it is CCDF-gUNet ("An Image Dehazing Algorithm for Underground Coal Mines Based on gUNet", Sensors 24:3422).

Paper: https://arxiv.org/abs/2209.11448
"""

from torch import Tensor, nn

from dehaze_lightning.layers.basic import check_positive
from dehaze_lightning.layers.checkpointing import Checkpointable
from dehaze_lightning.layers.compiling import repeated
from dehaze_lightning.layers.gated_conv import GatedConv
from dehaze_lightning.layers.sk_fusion import SKFusion
from dehaze_lightning.layers.standard_conv import StandardConv
from dehaze_lightning.layers.swappable import PartFactory, build_part
from dehaze_lightning.networks.u_shape import BOTTLENECK_SCALE, SCALES, Level, UShape
from dehaze_lightning.speed.folded_norm import as_affine


class ResidualBlock(Checkpointable):
    """BatchNorm and a gated convolution around a residual connection, and then the chosen attention."""

    def __init__(self, channels: int, attention: nn.Module, *, gain: float) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(channels)
        self.conv = GatedConv(channels, gain=gain)
        self.attention = attention

    def forward(self, x: Tensor) -> Tensor:
        return self.attention(self._convolved(x))

    @repeated
    def _convolved(self, x: Tensor) -> Tensor:
        return x + self.recomputable(self.conv, *as_affine(self.norm, x))


class GUNet(UShape):
    """Seven stages of `depth` blocks (twice that in the middle), `width` to 8 * `width` channels wide."""

    def __init__(
        self,
        *,
        width: int,
        depth: int,
        first_conv: PartFactory | None = None,
        block_attention: PartFactory | None = None,
        fusion_attention: PartFactory | None = None,
    ) -> None:
        check_positive(width=width, depth=depth)
        all_blocks = 8 * depth
        gain = (8 * all_blocks) ** -0.25

        def stage(scale: int, blocks: int) -> nn.Module:
            attentions = [build_part(block_attention, width * scale, scale=scale) for _ in range(blocks)]
            return nn.Sequential(*(ResidualBlock(width * scale, attention, gain=gain) for attention in attentions))

        def level(scale: int) -> Level:
            return Level(
                width * scale,
                encoder=stage(scale, depth),
                fusion=SKFusion(width * scale),
                attention=build_part(fusion_attention, width * scale, scale=scale),
                decoder=stage(scale, depth),
            )

        super().__init__(
            width,
            first_conv=build_part(first_conv or StandardConv, 3, width),
            levels=[level(scale) for scale in SCALES],
            bottleneck=stage(BOTTLENECK_SCALE, 2 * depth),
        )
