"""The dark channel prior (He et al., "Single Image Haze Removal Using Dark Channel Prior"). It has nothing to train."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dehaze_lightning.layers.guided_filter import local_lines
from dehaze_lightning.layers.padding import at_least

_LUMA = (0.299, 0.587, 0.114)
_BRIGHTEST_ONE_IN = 1000


class DCP(nn.Module):
    def __init__(
        self,
        *,
        patch: int = 15,
        removed: float = 0.95,
        least_transmission: float = 0.1,
        radius: int = 30,
        flatness: float = 1e-4,
    ) -> None:
        super().__init__()
        if patch < 1 or patch % 2 == 0 or radius < 0 or min(least_transmission, flatness) <= 0:
            raise ValueError("patch must be odd, and the other settings positive")
        self.patch, self.removed, self.least_transmission = patch, removed, least_transmission
        self.radius, self.flatness = radius, flatness

    def dark_channel(self, image: Tensor) -> Tensor:
        size, margin = self.patch, self.patch // 2
        columns = F.max_pool2d(-image.amin(1, keepdim=True), (size, 1), 1, (margin, 0))
        return -F.max_pool2d(columns, (1, size), 1, (0, margin))

    def airlight(self, hazy: Tensor) -> Tensor:
        """The mean colour where the dark channel is brightest."""
        dark = self.dark_channel(hazy).flatten(2)
        # The dark channel is full of ties, so every pixel that reaches the threshold counts, and not just the top few.
        threshold = dark.topk(at_least(1, dark.shape[2] // _BRIGHTEST_ONE_IN)).values.amin(2, keepdim=True)
        chosen = (dark >= threshold).to(hazy.dtype)
        return ((hazy.flatten(2) * chosen).sum(2) / chosen.sum(2)).clamp(min=1 / 255)[:, :, None, None]

    def forward(self, hazy: Tensor) -> Tensor:
        airlight = self.airlight(hazy)
        rough = 1 - self.removed * self.dark_channel(hazy / airlight)
        grey = sum((share * hazy[:, colour, None] for colour, share in enumerate(_LUMA)), torch.zeros_like(rough))
        slope, intercept = local_lines(grey, rough, radius=self.radius, flatness=self.flatness)
        return (hazy - airlight) / (slope * grey + intercept).clamp(min=self.least_transmission) + airlight
