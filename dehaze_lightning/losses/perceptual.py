"""Perceptual loss (Johnson et al.): the distance between two images' features in a frozen network."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dehaze_lightning.storage import weights_digest


class PerceptualLoss(nn.Module):
    """The mean, over the feature maps that `extractor` returns, of their mean squared error."""

    def __init__(self, *, extractor: nn.Module) -> None:
        super().__init__()
        self.extractor = extractor.requires_grad_(False).eval()
        self.details = {"extractor": weights_digest(extractor.state_dict())}  # counts by content, not by path

    def forward(self, output: Tensor, clear: Tensor) -> Tensor:
        with torch.no_grad():
            targets = self.extractor(clear)
        errors = [F.mse_loss(ours, theirs) for ours, theirs in zip(self.extractor(output), targets, strict=True)]
        return torch.stack(errors).mean()
