"""Blocks from timm, adapted to our signatures, to the backbone's reflected edges, and to a neutral start."""

from timm.layers import SEModule, SeparableConv2d
from timm.models.ghostnet import GhostModule
from torch import Tensor, nn

from dehaze_lightning.layers.swappable import UnitGate, hidden_width, zeroed
from dehaze_lightning.layers.whole_image import channel_means


class SqueezeExcitation(SEModule):
    """Weights each channel by a gate that is computed from the means of all channels (Hu et al.).

    http://openaccess.thecvf.com/content_cvpr_2018/papers/Hu_Squeeze-and-Excitation_Networks_CVPR_2018_paper.pdf
    """

    def __init__(self, channels: int, *, scale: int = 1, reduction: int = 16) -> None:
        super().__init__(channels, rd_channels=hidden_width(channels, reduction), gate_layer=UnitGate)
        zeroed(self.fc2)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(self.fc2(self.act(self.fc1(channel_means(x)[:, :, None, None]))))


class GhostConv(GhostModule):
    """Half the outputs come from a 3x3 convolution, and the rest from a depthwise 3x3 of those (Han et al.).

    Authors' code: https://github.com/huawei-noah/Efficient-AI-Backbones
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, kernel_size=3)
        _reflect_edges(self)


class SeparableConv(SeparableConv2d):
    """A depthwise 3x3, then a 1x1."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, bias=True)
        _reflect_edges(self)


def _reflect_edges(block: nn.Module) -> None:
    for module in block.modules():
        if isinstance(module, nn.Conv2d) and module.kernel_size != (1, 1):
            module.padding_mode = "reflect"
