"""A colour field: a smooth map of gains and offsets, which dehazes as `clear = gain * hazy + offset`.

That is the scattering model, solved for the clear image. The field can be coarse, because it multiplies the image's own
detail. Its shape is (batch, 6, rows, columns): three gains, and then three offsets.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from dehaze_lightning.layers.resampling import cubic_weights, resample


def shrink(image: Tensor, height: int, width: int) -> Tensor:
    if torch.compiler.is_exporting():
        return resample(image, cubic_weights(image.shape[2], height), cubic_weights(image.shape[3], width))
    return F.interpolate(image, (height, width), mode="bicubic", antialias=True)


def apply_field(field: Tensor, image: Tensor) -> Tensor:
    """Dehaze `image` with a field of any size, which is first stretched to cover it."""
    gain, offset = (F.interpolate(half, image.shape[2:], mode="bilinear") for half in field.chunk(2, dim=1))
    return torch.addcmul(offset, gain, image)
