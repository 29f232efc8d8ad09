"""Structural similarity (Wang et al.), for both scores and losses.

An 11x11 Gaussian window of sigma 1.5, population covariance, data range 1, and only windows that lie wholly
inside the image: the convention of scikit-image with `gaussian_weights=True, use_sample_covariance=False`, and
of pytorch-msssim. That library is not used because its MS-SSIM refuses sides under 161 pixels at any number of
scales, and its public functions do not give the contrast term that a shorter pyramid needs.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

WINDOW = 11
_SIGMA = 1.5
_LUMINANCE_FLOOR = 0.01**2
_CONTRAST_FLOOR = 0.03**2


def ssim_maps(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The luminance map and the contrast-structure map, whose product is SSIM. Each side shrinks by 10."""
    # In terms of the sum and difference of the images, four blurs do the work of the usual five, and the
    # variance of a small error does not vanish in the rounding of two large ones.
    total, error = x + y - 1, x - y  # the sum is centred for the same reason
    moments = _blur(torch.cat([total, error, total * total, error * error], dim=1))
    total_mean, error_mean, total_square, error_square = moments.chunk(4, dim=1)
    error_energy = error_mean * error_mean
    total_variance, error_variance = total_square - total_mean * total_mean, error_square - error_energy
    luminance = 1 - 2 * error_energy / ((total_mean + 1).square() + error_energy + 2 * _LUMINANCE_FLOOR)
    contrast = 1 - 2 * error_variance / (total_variance + error_variance + 2 * _CONTRAST_FLOOR)
    return luminance, contrast


def _blur(x: Tensor) -> Tensor:
    channels = x.shape[1]
    distance = torch.arange(WINDOW, device=x.device, dtype=x.dtype) - WINDOW // 2
    taps = (-distance.square() / (2 * _SIGMA**2)).softmax(0).repeat(channels, 1)
    x = x.contiguous(memory_format=torch.channels_last)
    x = F.conv2d(x, taps.view(channels, 1, WINDOW, 1), groups=channels)
    return F.conv2d(x, taps.view(channels, 1, 1, WINDOW), groups=channels)
