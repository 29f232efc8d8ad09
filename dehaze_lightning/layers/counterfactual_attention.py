"""The attention of counterfactual attention learning (CAL; Rao et al.), in our form for dehazing.

CAL's classifier pools features under learned attention maps. Here the pooled features set a gate on each channel.
`losses.counterfactual` is the other half of the method.

Paper: https://arxiv.org/abs/2108.08728
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dehaze_lightning.layers.swappable import UnitGate, bottleneck
from dehaze_lightning.layers.whole_image import mean_products, over_image


class CounterfactualAttention(nn.Module):
    counterfactual = False

    def __init__(self, channels: int, *, scale: int = 1, maps: int = 32, reduction: int = 16) -> None:
        super().__init__()
        self.maps = nn.Sequential(nn.Conv2d(channels, maps, 1), UnitGate())
        self.mlp = bottleneck(maps * channels, channels, reduction=reduction)
        self.gate = UnitGate()

    def forward(self, x: Tensor) -> Tensor:
        parts = over_image(self._pool, x)
        parts = F.rms_norm(parts.float(), [parts.shape[1]])
        return x * self.gate(self.mlp(parts))[:, :, None, None]

    def _pool(self, x: Tensor) -> Tensor:
        """The mean of each channel under each attention map: (batch, maps * channels)."""
        maps = self.maps(x)
        if self.counterfactual:
            maps = 2 * torch.rand_like(maps)  # learned maps also lie between 0 and 2
        return mean_products(maps.flatten(2), x.flatten(2)).flatten(1)


@contextmanager
def random_attention(network: nn.Module) -> Iterator[None]:
    """Within this, every CAL block of `network` uses random maps in place of its learned ones."""
    blocks = [module for module in network.modules() if isinstance(module, CounterfactualAttention)]
    for block in blocks:
        block.counterfactual = True
    try:
        yield
    finally:
        for block in blocks:
            block.counterfactual = False
