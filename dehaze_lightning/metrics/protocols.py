"""Named ways of scoring. Published figures differ by these details, so every score states its protocol."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from dehaze_lightning.errors import ConfigError, DataError
from dehaze_lightning.metrics.ssim import WINDOW, ssim_maps
from dehaze_lightning.metrics.strips import Prepare, as_floats, resized_in_strips, row_spans

PSNR_CAP = 100.0


class Scores(NamedTuple):
    psnr: float
    ssim: float
    mse: float  # on the 0-255 scale

    def __str__(self) -> str:
        return f"PSNR {self.psnr:.2f} dB, SSIM {self.ssim:.4f}, MSE {self.mse:.1f}"


def mean_scores(scores: Iterable[Scores]) -> Scores:
    return Scores(*map(fmean, zip(*scores, strict=True)))


@dataclass(frozen=True)
class Protocol:
    name: str
    description: str
    round_to_8_bits: bool
    pool_before_ssim: bool

    def score(self, output: Tensor, clear: Tensor) -> Scores:
        """Score one image, (3, height, width), of floats in [0, 1] or of unsigned integers."""
        if output.shape != clear.shape:
            raise DataError(f"cannot score an output of shape {tuple(output.shape)} against {tuple(clear.shape)}")
        if min(clear.shape[1:]) < WINDOW:
            raise DataError(f"SSIM needs images of at least {WINDOW}x{WINDOW} pixels")
        with torch.autocast(output.device.type, enabled=False):
            mse = mean_squared_error(output, clear, self.prepare)
            if self.pool_before_ssim:
                ssim = mean_ssim(self._pooled(output), self._pooled(clear), as_floats)
            else:
                ssim = mean_ssim(output, clear, self.prepare)
            return Scores(psnr_of(mse), ssim, mse * 255**2)

    def prepare(self, image: Tensor) -> Tensor:
        """The pixels that are scored, as (1, 3, height, width) in [0, 1]."""
        image = as_floats(image)
        return image.mul_(255).round_().div_(255) if self.round_to_8_bits else image

    def _pooled(self, image: Tensor) -> Tensor:
        height, width = image.shape[1:]
        factor = max(1, round(min(height, width) / 256))
        return resized_in_strips(image, (height // factor, width // factor), _pool, self.prepare)[0]


PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol("standard", "8-bit RGB; Gaussian SSIM at full size", round_to_8_bits=True, pool_before_ssim=False),
        Protocol(
            "gunet", "float RGB; SSIM after pooling to about 256 px", round_to_8_bits=False, pool_before_ssim=True
        ),
    )
}


def find_protocol(name: str) -> Protocol:
    if name not in PROTOCOLS:
        raise ConfigError(f"Unknown protocol '{name}'. Choose from: {', '.join(PROTOCOLS)}.")
    return PROTOCOLS[name]


def psnr_of(mse: float) -> float:
    """The PSNR for a mean squared error on the 0-1 scale. It is capped, so that a mean over images stays finite."""
    return PSNR_CAP if mse <= 10 ** (-PSNR_CAP / 10) else -10 * math.log10(mse)


def mean_squared_error(output: Tensor, clear: Tensor, prepare: Prepare) -> float:
    errors = ((prepare(output[:, span]) - prepare(clear[:, span])).square() for span in row_spans(clear))
    return _mean_over(errors)


def mean_ssim(output: Tensor, clear: Tensor, prepare: Prepare) -> float:
    spans = row_spans(clear, overlap=WINDOW - 1)
    return _mean_over(torch.mul(*ssim_maps(prepare(output[:, span]), prepare(clear[:, span]))) for span in spans)


def _mean_over(strips: Iterable[Tensor]) -> float:
    total, count = 0.0, 0
    for strip in strips:
        total, count = total + strip.sum().item(), count + strip.numel()
    return total / count


def _pool(image: Tensor, height: int, width: int) -> Tensor:
    if image.device.type == "mps":  # which pools only to sizes that divide the image's
        return _pool(image.cpu(), height, width).to(image.device)
    return F.adaptive_avg_pool2d(image, (height, width))
