"""RIDCP (Wu et al., "Revitalizing Real Image Dehazing via High-Quality Codebook Priors").

Paper: https://arxiv.org/abs/2304.03994
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.ops import DeformConv2d

from dehaze_lightning.layers.basic import Permute, Residual, Stack, check_positive, conv
from dehaze_lightning.layers.capabilities import Capabilities
from dehaze_lightning.layers.padding import ceil_div, mirror, trim
from dehaze_lightning.layers.portable import deformable_conv
from dehaze_lightning.layers.quantiser import straight_through
from dehaze_lightning.layers.swappable import zeroed
from dehaze_lightning.layers.windows import SwinBlock
from dehaze_lightning.networks.baselines.vqgan import VQGAN, doubling_stages
from dehaze_lightning.speed.precision import without_autocast

_MULTIPLE = 32  # image pixels in a Swin window, which spans eight codes of four pixels
_SMALLEST_MEAN = 1e-4


def _swin_group(channels: int, blocks: int) -> nn.Module:
    """A group of Swin blocks. It starts as the identity, so that the encoder starts as the VQGAN's."""
    swin = (SwinBlock(channels, heads=math.gcd(8, channels // 4), side=8, shifted=n % 2 == 1) for n in range(blocks))
    return Residual(Permute([0, 2, 3, 1]), Stack(*swin), Permute([0, 3, 1, 2]), zeroed(conv(channels, channels)))


class Alignment(nn.Module):
    """Warps the codebook's features onto the image's own, and adds them at the same mean level."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.taps = 9 * math.gcd(4, channels)
        self.compare = conv(2 * channels, channels)
        self.steer = zeroed(conv(channels, 3 * self.taps))
        self.warp = DeformConv2d(channels, channels, 3, padding=1)
        nn.init.ones_(self.warp.bias)  # its mean is a divisor, so it must not start near zero

    def forward(self, own: Tensor, prior: Tensor) -> Tensor:
        steering = self.steer(self.compare(torch.cat([prior, own], dim=1)))
        offsets, mask = steering.split([2 * self.taps, self.taps], dim=1)
        with without_autocast(own):  # torchvision has no 16-bit kernel for CPUs
            warped = deformable_conv(self.warp, prior.float(), offsets.float(), mask.float().sigmoid())
        # The authors average over the batch. Outside training, that would make an image depend on its neighbours.
        own_mean, warped_mean = (
            x.float().mean((0, 1, 2, 3) if self.training else (1, 2, 3), keepdim=True) for x in (own, warped)
        )
        return own + warped * (own_mean / torch.where(warped_mean.abs() < _SMALLEST_MEAN, _SMALLEST_MEAN, warped_mean))


class RIDCP(VQGAN):
    """A VQGAN whose codebook and decoder are frozen, with Swin groups after its encoder and a second decoder."""

    # The teacher, which has the starting weights, says which codes a clear image has.
    capabilities = Capabilities(provides=("latent", "codes", "clear_codes"), needs_teacher=True, starts_from=VQGAN)

    def __init__(
        self,
        *,
        width: int = 64,
        codes: int = 1024,
        code_size: int = 512,
        groups: int = 4,
        depth: int = 6,
        alpha: float = 0.0,
    ) -> None:
        super().__init__(width=width, codes=codes, code_size=code_size, alpha=alpha)
        check_positive(groups=groups, depth=depth)
        for part in (self.quantiser, self.from_codes, self.decoder, self.to_image):
            part.requires_grad_(False)
        self.swin = nn.Sequential(*(_swin_group(4 * width, depth) for _ in range(groups)))
        self.own_decoder = doubling_stages(width)
        self.align = nn.ModuleList(Alignment(channels) for channels in (2 * width, width))
        self.last_conv = conv(width, 3)

    def encode(self, image: Tensor, *, spare: int) -> tuple[Tensor, Tensor]:
        """Return the encoder's features and the latents that are matched to codes.

        The image is padded by at least `spare` rows and columns. At inference the authors always add one or more.
        """
        rows, columns = (_MULTIPLE * ceil_div(side + spare, _MULTIPLE) - side for side in image.shape[2:])
        features = self.swin(self.encoder(mirror(image, 0, rows, 0, columns, repeat_edge=True)))
        return features, self.to_latent(features)

    def restore(self, hazy: Tensor) -> dict[str, Tensor]:
        features, latent = self.encode(hazy, spare=0 if self.training else 1)
        codes = straight_through(latent, self.quantiser(latent))
        prior, own = self.from_codes(codes), features.detach()
        for frozen, stage, align in zip(self.decoder, self.own_decoder, self.align, strict=True):
            prior = frozen(prior)
            own = align(stage(own), prior)
        return {"output": trim(self.last_conv(own), hazy), "latent": latent, "codes": codes}

    def forward(self, hazy: Tensor) -> Tensor:
        return self.restore(hazy)["output"]

    def detailed(self, hazy: Tensor, clear: Tensor, teacher: Any) -> dict[str, Any]:
        with torch.no_grad():
            clear_codes = teacher.quantiser(teacher.encode(clear, spare=0)[1])
        return self.restore(hazy) | {"clear_codes": clear_codes}
