"""Group and instance normalisation that is accurate on large channels-last images."""

import torch
from torch import Tensor, nn

from dehaze_lightning.layers.compiling import repeated


class GroupNorm(nn.GroupNorm):
    """Computes what `nn.GroupNorm` does, from plain means.

    torch's channels-last CPU kernel loses so many digits that it costs GCANet 0.2 dB on a 0.2-megapixel image.
    """

    @repeated
    def forward(self, x: Tensor) -> Tensor:
        mean = self._group_means(x)
        scale = self.weight[:, None, None] * (self._group_means((x - mean).square_()) + self.eps).rsqrt()
        return torch.addcmul(self.bias[:, None, None] - mean * scale, x, scale)

    def _group_means(self, x: Tensor) -> Tensor:
        """The mean of each group, repeated for each of its channels: (batch, channels, 1, 1)."""
        means = x.mean((2, 3), dtype=torch.promote_types(x.dtype, torch.float32)).unflatten(1, (self.num_groups, -1))
        return means.mean(2, keepdim=True).expand_as(means).flatten(1)[:, :, None, None]
