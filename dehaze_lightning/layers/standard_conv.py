"""The plain convolution that the other first layers are compared with."""

from torch import Tensor, nn

from dehaze_lightning.speed.reflection import reflect


class StandardConv(nn.Conv2d):
    """A convolution, by default 3x3, that pads the image by reflecting its edges."""

    def __init__(self, in_channels: int, out_channels: int, size: int = 3, *, stride: int = 1) -> None:
        super().__init__(in_channels, out_channels, size, stride)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(reflect(x, *[self.kernel_size[0] // 2] * 4))
