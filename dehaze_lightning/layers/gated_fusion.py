"""The gated fusion sub-network of GCANet (Chen et al.), which SIA-MT uses between levels.

Authors' code: https://github.com/cddlyf/GCANet
"""

import torch
from torch import Tensor, nn

from dehaze_lightning.layers.standard_conv import StandardConv
from dehaze_lightning.layers.swappable import zeroed


class GatedFusion(nn.Module):
    """A sum of two feature maps, each weighted pixel by pixel. The weights are unbounded, and start at 1."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gates = zeroed(StandardConv(2 * channels, 2))

    def forward(self, main: Tensor, skip: Tensor) -> Tensor:
        for_main, for_skip = (1 + self.gates(torch.cat([main, skip], dim=1))).chunk(2, dim=1)
        return for_main * main + for_skip * skip
