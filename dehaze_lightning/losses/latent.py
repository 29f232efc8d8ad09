"""Terms on a VQGAN's latents and codes, as RIDCP and its parent FeMaSR (Chen et al.) have them.

RIDCP: https://arxiv.org/abs/2304.03994
FeMaSR: https://arxiv.org/abs/2202.13142
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dehaze_lightning.layers.portable import adaptive_mean
from dehaze_lightning.losses.perceptual import FeatureLoss


class GramLoss(nn.Module):
    """Compares textures: how the channels of the latents vary together, against how those of the codes do."""

    def forward(self, latent: Tensor, codes: Tensor) -> Tensor:
        ours, theirs = (flat @ flat.mT / flat.shape[2] for flat in (latent.flatten(2), codes.flatten(2)))
        return F.mse_loss(ours, theirs)


class SemanticLoss(FeatureLoss):
    """Asks that a learned 1x1 convolution can predict, from the codes, what `extractor` sees in the clear image.

    `channels` is the size of a code, and `features` the width of the extractor's last feature map.
    """

    def __init__(self, *, extractor: nn.Module, channels: int, features: int) -> None:
        super().__init__(extractor=extractor)
        self.learned: nn.Module = nn.Sequential(nn.Conv2d(channels, features, 1), nn.ReLU())

    def forward(self, codes: Tensor, clear: Tensor) -> Tensor:
        with torch.no_grad():
            target = self.extractor(clear)[-1]
        return F.mse_loss(self.learned(adaptive_mean(codes, target.shape[2:])), target)
