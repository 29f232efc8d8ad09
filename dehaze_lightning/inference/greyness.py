"""Keeping grey pictures grey, such as an infrared camera's. Networks learn on colour, and would tint them."""

import numpy as np

from dehaze_lightning.images.pixels import FLOAT32, to_depth

MOST_TINT = 3.5 / 255  # between a pixel's channels; compression leaves a little in a grey picture
MOST_COLOURED = 0.01  # the share of pixels that may have more, as a camera's caption does
LUMA = (0.299, 0.587, 0.114)
_SAMPLED_SIDE = 100


def is_grey(image: np.ndarray) -> bool:
    rows, columns = (max(1, side // _SAMPLED_SIDE) for side in image.shape[:2])
    red, green, blue = np.moveaxis(to_depth(image[::rows, ::columns], FLOAT32), 2, 0)
    tint = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
    return bool((tint > MOST_TINT).mean() < MOST_COLOURED)


def keep_grey(hazy: np.ndarray, clear: np.ndarray) -> np.ndarray:
    """`clear`; or if `hazy` is grey, `hazy` with only the change in brightness."""
    if not is_grey(hazy):
        return clear
    white = 1 if hazy.dtype.kind == "f" else np.iinfo(hazy.dtype).max
    result, rows = np.empty(hazy.shape, hazy.dtype), max(1, 2**15 // hazy.shape[1])
    luma = np.array(LUMA, np.float32)
    for strip in (slice(top, top + rows) for top in range(0, len(hazy), rows)):  # so that no float copy is ever whole
        before = hazy[strip].astype(np.float32)
        after = before + ((clear[strip] - before) @ luma)[..., None] + (0 if white == 1 else 0.5)
        result[strip] = after.clip(0, white, out=after)
    return result
