"""AOD-Net (Li et al., "An All-in-One Network for Dehazing and Beyond").

Authors' code: https://github.com/Boyiliee/AOD-Net
"""

import torch
from torch import Tensor, nn

from dehaze_lightning.layers.basic import conv

# Each layer's kernel size, and the earlier maps that it reads. Map 0 is the image.
_LAYERS = ((1, (0,)), (3, (1,)), (5, (1, 2)), (7, (2, 3)), (3, (1, 2, 3, 4)))


class AODNet(nn.Module):
    """Estimates one map K, which stands for both transmission and airlight."""

    def __init__(self) -> None:
        super().__init__()
        self.convs = nn.ModuleList(conv(3 * len(sources), 3, size) for size, sources in _LAYERS)
        # Biases start positive. A layer has only three ReLU units, and one that never fires would lose a colour.
        for number in range(len(_LAYERS)):
            nn.init.constant_(self.get_parameter(f"convs.{number}.bias"), 1 if number == len(_LAYERS) - 1 else 0.3)

    def forward(self, hazy: Tensor) -> Tensor:
        maps = [hazy]
        for layer, (_, sources) in zip(self.convs, _LAYERS, strict=True):
            maps.append(layer(torch.cat([maps[source] for source in sources], dim=1)).relu())
        return (1 - maps[-1] * (1 - hazy)).relu()
