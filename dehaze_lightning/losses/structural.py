"""The SSIM and MS-SSIM losses: equations 21 and 23 of the CCDF-gUNet paper."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dehaze_lightning.metrics.ssim import WINDOW, ssim_maps

_SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)  # Wang et al., finest first
_SIMILARITY_FLOOR = 0.01


class SSIMLoss(nn.Module):
    def forward(self, output: Tensor, clear: Tensor) -> Tensor:
        luminance, contrast = ssim_maps(output, clear)
        return 1 - (luminance * contrast).mean()


class MSSSIMLoss(nn.Module):
    """Uses as many of the five scales as fit in a `crop`-pixel side, with their weights rescaled to sum to 1."""

    def __init__(self, *, crop: int) -> None:
        super().__init__()
        weights = [weight for level, weight in enumerate(_SCALE_WEIGHTS) if crop > (WINDOW - 1) * 2**level]
        if not weights:
            raise ValueError(f"MS-SSIM needs crops of at least {WINDOW} pixels")
        self.exponents = [weight / sum(weights) for weight in weights]
        self.details = {"scales": len(weights)}

    def forward(self, output: Tensor, clear: Tensor) -> Tensor:
        factors = []
        for level, exponent in enumerate(self.exponents):
            if level:
                output, clear = F.avg_pool2d(output, 2, ceil_mode=True), F.avg_pool2d(clear, 2, ceil_mode=True)
            luminance, contrast = ssim_maps(output, clear)
            coarsest = level == len(self.exponents) - 1
            similarity = (luminance * contrast if coarsest else contrast).mean((2, 3))
            # A negative similarity has no fractional power. The gradient passes the floor unchanged, so that an
            # anti-correlated output can still improve.
            floored = similarity + (similarity.clamp(min=_SIMILARITY_FLOOR) - similarity).detach()
            factors.append(floored**exponent)
        return 1 - torch.stack(factors).prod(0).mean()
