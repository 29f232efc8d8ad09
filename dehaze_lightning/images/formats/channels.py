"""Bringing decoded samples to RGB and alpha."""

import numpy as np

from dehaze_lightning.images.pixels import FLOAT32, to_depth


def rgb_and_alpha(samples: np.ndarray, *, premultiplied: bool = False) -> tuple[np.ndarray, np.ndarray | None]:
    """`samples` is grey or RGB, with or without alpha as its last channel."""
    samples = np.atleast_3d(samples)
    colour, alpha = (samples, None) if samples.shape[2] % 2 else (samples[..., :-1], samples[..., -1])
    if alpha is not None and premultiplied:
        cover = to_depth(alpha, FLOAT32)[..., None]
        colour = to_depth(to_depth(colour, FLOAT32) / np.where(cover > 0, cover, 1), colour.dtype)
    return np.ascontiguousarray(colour if colour.shape[2] == 3 else colour.repeat(3, axis=2)), alpha
