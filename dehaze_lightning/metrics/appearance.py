"""Colour error and remaining haze. Each takes images of (3, height, width), as `Protocol.score` does."""

import numpy as np
import torch
from skimage import color  # loads its functions on first use
from torch import Tensor

from dehaze_lightning.layers.colour_field import shrink
from dehaze_lightning.metrics.strips import Prepare, as_floats, resized_in_strips
from dehaze_lightning.networks.baselines.dcp import DCP

_MOST_PIXELS = 2**19
_BATCH = 2**15  # pixels at a time, because the formula has dozens of intermediate arrays
_HAZE_SIDE = 512


def ciede2000(output: Tensor, clear: Tensor, prepare: Prepare = as_floats) -> float:
    """The mean over pixels, taken as sRGB. A large image is sampled, always at the same pixels.

    `prepare` is applied to the output, as when a protocol rounds it.
    """
    height, width = clear.shape[1:]
    if height * width > _MOST_PIXELS:
        chosen = np.sort(np.random.default_rng(0).integers(height * width, size=_MOST_PIXELS))
        rows, columns = (torch.from_numpy(each[None]).to(clear.device) for each in np.divmod(chosen, width))
        output, clear = output[:, rows, columns], clear[:, rows, columns]
    pixels = (image[0].permute(1, 2, 0).flatten(0, 1).cpu().numpy() for image in (prepare(output), as_floats(clear)))
    batches = (np.array_split(each, 1 + len(each) // _BATCH) for each in pixels)
    errors = [color.deltaE_ciede2000(*map(color.rgb2lab, both)) for both in zip(*batches, strict=True)]
    return float(np.concatenate(errors).mean(dtype=np.float64))


@torch.no_grad()
def haze_level(image: Tensor, prepare: Prepare = as_floats) -> float:
    """The mean dark channel over the airlight (He et al.), at 512 pixels: 0 for no haze, and 1 for nothing else.

    It needs no clear image, and darkening an image does not lower it.
    """
    height, width = (max(1, round(side * _HAZE_SIDE / max(image.shape[1:]))) for side in image.shape[1:])
    small, prior = resized_in_strips(image, (height, width), shrink, prepare).clamp(0, 1), DCP()
    return prior.dark_channel(small / prior.airlight(small)).clamp(max=1).mean().item()
