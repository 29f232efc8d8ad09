"""gUNet's gated convolution (Song et al.)."""

from torch import Tensor, nn

from dehaze_lightning.layers.basic import start_small
from dehaze_lightning.speed.depthwise import DepthwiseConv
from dehaze_lightning.speed.folded_norm import after_affine


class GatedConv(nn.Module):
    """PW(DW5(PW(x)) * sigmoid(PW(x))), with Xavier weights scaled by `gain`."""

    def __init__(self, channels: int, *, gain: float) -> None:
        super().__init__()
        self.value = nn.Conv2d(channels, channels, 1)
        self.spatial = DepthwiseConv(channels)
        self.gate = nn.Conv2d(channels, channels, 1)
        self.project = nn.Conv2d(channels, channels, 1)
        start_small(self, gain)

    def forward(self, x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        """Of `scale * x + shift`."""
        value, gate = (after_affine(each, x, scale, shift) for each in (self.value, self.gate))
        return self.project(self.spatial(value) * gate.sigmoid_())
