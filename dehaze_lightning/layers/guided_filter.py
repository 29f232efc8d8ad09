"""The guided filter of He et al.: in each window, the line that best maps a guide to a target."""

import torch
from torch import Tensor
from torch.nn import functional as F


def box_mean(x: Tensor, radius: int) -> Tensor:
    """The mean of the square window around each pixel. At an edge, only the part inside the image counts."""
    size = 2 * radius + 1
    x = F.avg_pool2d(x, (size, 1), 1, (radius, 0), count_include_pad=False)
    return F.avg_pool2d(x, (1, size), 1, (0, radius), count_include_pad=False)


def local_lines(guide: Tensor, target: Tensor, *, radius: int, flatness: float) -> tuple[Tensor, Tensor]:
    """Fit `target = slope * guide + intercept` around each pixel, channel by channel, and smooth both results.

    Where the guide's variance is under `flatness`, the slope fades to zero, so that noise is not amplified.
    """
    moments = box_mean(torch.cat([guide, target, guide * guide, guide * target], dim=1), radius)
    guide_mean, target_mean, square, product = moments.chunk(4, dim=1)
    slope = (product - guide_mean * target_mean) / (square - guide_mean * guide_mean + flatness)
    slope, intercept = box_mean(torch.cat([slope, target_mean - slope * guide_mean], dim=1), radius).chunk(2, dim=1)
    return slope, intercept
