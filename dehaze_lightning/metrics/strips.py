"""Working on an image a few rows at a time, so that scoring a large one never needs a whole copy of it in floats."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from dehaze_lightning.images.pixels import UINT8, to_tensor

_STRIP_PIXELS = 2**17  # small enough to stay in a CPU's cache
_RESIZED_WHOLE = 2**22  # pixels
_FEWEST_ROWS = 44  # below this, the rows that SSIM's strips share would be most of the work

Prepare = Callable[[Tensor], Tensor]  # from pixels to (1, 3, height, width) in [0, 1]


def as_pixels(image: np.ndarray, device: torch.device) -> Tensor:
    """(3, height, width). Integer pixels stay integers wherever the device can index them."""
    if image.dtype == UINT8 or (image.dtype == np.uint16 and device.type == "cpu"):
        return torch.from_numpy(np.require(image, requirements=("C", "W"))).to(device).permute(2, 0, 1)
    return to_tensor(image, device)


def as_floats(pixels: Tensor) -> Tensor:
    """A copy of (3, height, width) as (1, 3, height, width), in fp32 and clamped to [0, 1]."""
    floats = pixels.detach() if pixels.is_floating_point() else pixels.float().div_(torch.iinfo(pixels.dtype).max)
    return floats[None].float().clamp(0, 1)


def row_spans(image: Tensor, *, overlap: int = 0) -> list[slice]:
    """Strips that cover the image. Each also holds the first `overlap` rows of the next."""
    height, width = image.shape[-2:]
    rows = max(_FEWEST_ROWS, _STRIP_PIXELS // width)
    return [slice(top, top + rows + overlap) for top in range(0, height - overlap, rows)]


def resized_in_strips(
    pixels: Tensor, size: tuple[int, int], resize: Callable[[Tensor, int, int], Tensor], prepare: Prepare
) -> Tensor:
    """`resize(prepare(pixels), *size)`, for a way of resizing that treats the two axes separately."""
    if pixels[0].numel() <= _RESIZED_WHOLE:
        return resize(prepare(pixels), *size)
    strips = (prepare(pixels[:, span]) for span in row_spans(pixels))
    return resize(torch.cat([resize(strip, strip.shape[2], size[1]) for strip in strips], dim=2), *size)
