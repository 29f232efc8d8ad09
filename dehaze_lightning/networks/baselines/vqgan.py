"""The VQGAN (Esser et al.) that RIDCP's first stage trains on clear images.

RIDCP: https://arxiv.org/abs/2304.03994
"""

import math
from typing import Any

from torch import Tensor, nn

from dehaze_lightning.layers.basic import Residual, Stack, check_positive, conv
from dehaze_lightning.layers.capabilities import Capabilities
from dehaze_lightning.layers.group_norm import GroupNorm
from dehaze_lightning.layers.padding import pad_to_multiple, trim
from dehaze_lightning.layers.quantiser import Quantiser, straight_through


def _blocks(channels: int) -> nn.Module:
    def half() -> list[nn.Module]:
        groups = math.gcd(32, max(1, channels // 2))
        return [GroupNorm(groups, channels, eps=1e-6), nn.SiLU(), conv(channels, channels)]

    return Stack(*(Residual(*half(), *half()) for _ in range(2)))


def doubling_stages(width: int) -> nn.ModuleList:
    return nn.ModuleList(
        nn.Sequential(nn.Upsample(scale_factor=2), conv(2 * n, n), _blocks(n)) for n in (2 * width, width)
    )


class VQGAN(nn.Module):
    """Rebuilds an image from a codebook of `codes` vectors, one of which stands for each 4x4 block of pixels."""

    capabilities = Capabilities(
        reconstructs=True, provides=("latent", "chosen_codes", "fixed_latent", "fixed_codes", "codes")
    )

    def __init__(self, *, width: int = 64, codes: int = 1024, code_size: int = 512, alpha: float = 0.0) -> None:
        super().__init__()
        check_positive(width=width, codes=codes, code_size=code_size)
        halving = (nn.Sequential(conv(n, 2 * n, stride=2), _blocks(2 * n)) for n in (width, 2 * width))
        self.encoder = nn.Sequential(nn.Conv2d(3, width, 4, padding=1), *halving)
        self.to_latent = conv(4 * width, code_size, 1)
        self.quantiser = Quantiser(codes, code_size, alpha=alpha)
        self.from_codes = conv(code_size, 4 * width)
        self.decoder = doubling_stages(width)
        self.to_image = conv(width, 3)

    def forward(self, image: Tensor) -> Tensor:
        return self.detailed(image, image, None)["output"]

    def detailed(self, hazy: Tensor, clear: Tensor, teacher: Any) -> dict[str, Any]:
        latent = self.to_latent(self.encoder(pad_to_multiple(hazy, 4)))
        chosen = self.quantiser(latent)
        x = self.from_codes(codes := straight_through(latent, chosen))
        for stage in self.decoder:
            x = stage(x)
        return {
            "output": trim(self.to_image(x), hazy),
            "codes": codes,
            "latent": latent,
            "fixed_latent": latent.detach(),
            "chosen_codes": chosen,
            "fixed_codes": chosen.detach(),
        }
