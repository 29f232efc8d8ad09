"""GridDehazeNet (Liu et al., "Attention-Based Multi-Scale Network for Image Dehazing").

Authors' code: https://github.com/proteus1991/GridDehazeNet
"""

import torch
from torch import Tensor, nn

from dehaze_lightning.layers.basic import check_positive, conv
from dehaze_lightning.layers.capabilities import Capabilities
from dehaze_lightning.layers.checkpointing import Checkpointable

_ROWS, _COLUMNS, _DENSE_LAYERS = 3, 6, 4


class DenseBlock(nn.Module):
    def __init__(self, channels: int, growth: int) -> None:
        super().__init__()
        self.convs = nn.ModuleList(conv(channels + number * growth, growth) for number in range(_DENSE_LAYERS))
        self.project = conv(channels + _DENSE_LAYERS * growth, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        grown = x
        for layer in self.convs:
            grown = torch.cat([grown, layer(grown).relu()], dim=1)
        return x + self.project(grown)


class Ascent(nn.Module):
    """Carries features from a row of the grid to the larger one above, whose sides may be odd."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.enlarge = nn.ConvTranspose2d(2 * channels, 2 * channels, 3, 2, padding=1, output_padding=1)
        self.narrow = conv(2 * channels, channels)

    def forward(self, x: Tensor, above: Tensor) -> Tensor:
        return self.narrow(self.enlarge(x).narrow(2, 0, above.shape[2]).narrow(3, 0, above.shape[3]).relu()).relu()


def _descent(channels: int) -> nn.Module:
    return nn.Sequential(conv(channels, channels, stride=2), nn.ReLU(), conv(channels, 2 * channels), nn.ReLU())


class GridDehazeNet(Checkpointable):
    """Three rows, each half the size of the one above. Three columns lead down, and three lead back up.

    Modules are keyed `row_column`: `along` by the node that it leaves, and `across` by its upper node.
    """

    capabilities = Capabilities(has_dense_convs=True)

    def __init__(self, *, width: int = 16) -> None:
        super().__init__()
        check_positive(width=width)
        self.first = nn.Sequential(conv(3, width), DenseBlock(width, width))
        self.along = nn.ModuleDict(
            {f"{r}_{c}": DenseBlock(width << r, width) for r in range(_ROWS) for c in range(_COLUMNS - 1)}
        )
        self.across = nn.ModuleDict(
            {
                f"{r}_{c}": _descent(width << r) if c < _COLUMNS // 2 else Ascent(width << r)
                for r in range(_ROWS - 1)
                for c in range(_COLUMNS)
            }
        )
        # As in the authors' weights, every node has room for the widest row, whether or not two paths meet in it.
        self.shares = nn.Parameter(torch.ones(_ROWS, _COLUMNS, 2, width << (_ROWS - 1)))
        self.last = nn.Sequential(DenseBlock(width, width), conv(width, 3), nn.ReLU())
        # With a negative bias, the last ReLU could hold a colour at zero from the start, with no gradient to free it.
        nn.init.constant_(self.last.get_parameter("1.bias"), 0.5)

    def forward(self, hazy: Tensor) -> Tensor:
        nodes = [self.first(2 * hazy - 1)]
        for row in range(_ROWS - 1):
            nodes.append(self.across[f"{row}_0"](nodes[row]))
        for column in range(1, _COLUMNS):
            nodes = [self.recomputable(self.along[f"{row}_{column - 1}"], x) for row, x in enumerate(nodes)]
            descending = column < _COLUMNS // 2
            for row in range(1, _ROWS) if descending else reversed(range(_ROWS - 1)):
                if descending:
                    arriving = self.across[f"{row - 1}_{column}"](nodes[row - 1])
                else:
                    arriving = self.across[f"{row}_{column}"](nodes[row + 1], nodes[row])
                own, other = self.shares[row, column, :, : arriving.shape[1], None, None]
                nodes[row] = own * nodes[row] + other * arriving
        return self.last(nodes[0])
