"""SIA-MT (Bai and Qiu): serial integrated attention and a multi-dimensional transformer, for non-uniform haze.

This is a reconstruction from the paper's prose. Its equations, widths and decoder were not available, and
docs/models.md lists what we chose.

Paper: http://dx.doi.org/10.20517/ces.2024.95
"""

from torch import Tensor, nn

from dehaze_lightning.layers.basic import check_positive
from dehaze_lightning.layers.checkpointing import Checkpointable
from dehaze_lightning.layers.gated_fusion import GatedFusion
from dehaze_lightning.layers.multi_dimensional import MultiDimensionalTransformer
from dehaze_lightning.layers.standard_conv import StandardConv
from dehaze_lightning.layers.swappable import PartFactory, build_part, zeroed
from dehaze_lightning.networks.u_shape import BOTTLENECK_SCALE, SCALES, Level, UShape

_DEEPEST_SHALLOW_SCALE = 2


class ConvBlock(Checkpointable):
    """Computes `x + attention(conv(relu(conv(x))))`, and starts as the identity."""

    def __init__(self, channels: int, attention: nn.Module) -> None:
        super().__init__()
        self.convs = nn.Sequential(
            StandardConv(channels, channels), nn.ReLU(), zeroed(StandardConv(channels, channels))
        )
        self.attention = attention

    def forward(self, x: Tensor) -> Tensor:
        return x + self.attention(self.recomputable(self.convs, x))


class SIAMT(UShape):
    """Two convolutional levels with `shallow_attention`, then two transformer levels, each of `depth` blocks."""

    def __init__(
        self,
        *,
        width: int,
        depth: int,
        window: int = 8,
        first_conv: PartFactory | None = None,
        shallow_attention: PartFactory | None = None,
    ) -> None:
        check_positive(width=width, depth=depth, window=window)

        def encoder(scale: int) -> nn.Module:
            channels = width * scale
            if scale > _DEEPEST_SHALLOW_SCALE:  # a head for each `2 * width` channels
                blocks = (MultiDimensionalTransformer(channels, heads=scale // 2, window=window) for _ in range(depth))
                return nn.Sequential(*blocks)
            attentions = [build_part(shallow_attention, channels, scale=scale) for _ in range(depth)]
            return nn.Sequential(*(ConvBlock(channels, attention) for attention in attentions))

        def level(scale: int) -> Level:
            channels = width * scale
            decoder = nn.Sequential(*(ConvBlock(channels, nn.Identity()) for _ in range(depth)))
            fusion = GatedFusion(channels)
            return Level(channels, encoder=encoder(scale), fusion=fusion, attention=nn.Identity(), decoder=decoder)

        super().__init__(
            width,
            first_conv=build_part(first_conv or StandardConv, 3, width),
            levels=[level(scale) for scale in SCALES],
            bottleneck=encoder(BOTTLENECK_SCALE),
        )
