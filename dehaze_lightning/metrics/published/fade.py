"""FADE: how dense the fog in an image looks. It needs no clear image.

Choi, You and Bovik, "Referenceless Prediction of Perceptual Fog Density and Perceptual Image Defogging",
https://doi.org/10.1109/TIP.2015.2456502. Where the paper and its authors' MATLAB release differ, this follows the
release, because published figures come from it.
"""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import ndimage
from torch import Tensor

from dehaze_lightning.metrics.measures import Measure
from dehaze_lightning.metrics.published.image_mean import ImageMean
from dehaze_lightning.metrics.published.scene_statistics import (
    grey_levels,
    local_statistics,
    patches,
    read_gaussian,
    whole_patches,
)

_PATCH = 8
_CURE = "FADE needs the folder that holds the two .mat files of its authors' release."
_CONTRAST_SIGMA, _CONTRAST_TAPS, _SEMISATURATION = 3.25, 20, 0.1
# The contrast that counts as noise in the grey, yellow-blue and red-green channels, on the 0-1 scale.
_NOISE = (9.225496406318721e-4, 8.969246659629488e-4, 2.069284034165411e-4)


class FADE(ImageMean):
    """`parameters` is the folder of the authors' two model files, or either of those files."""

    higher_is_better = False
    measure = Measure("FADE", 3, "", higher_is_better)

    def __init__(self, *, parameters: str) -> None:
        super().__init__()
        path = Path(parameters).expanduser()
        folder = path.parent if path.is_file() else path
        self.fog_free, self.foggy = (
            read_gaussian(
                folder / f"natural_{kind}_image_features_ps8.mat", [(f"mu_{kind}param", f"cov_{kind}param")], 12, _CURE
            )
            for kind in ("fogfree", "foggy")
        )

    def update(self, preds: Tensor) -> None:
        self.check_size(preds, 2 * _PATCH)
        self.add(map(self._density, preds))

    def _density(self, image: Tensor) -> float:
        found = features(whole_patches(image, _PATCH))
        if not len(found := found[np.isfinite(found).all(1)]):
            return math.nan  # every patch is flat
        return mean_distance(found, *self.fog_free) / (mean_distance(found, *self.foggy) + 1)


def mean_distance(found: np.ndarray, mean: np.ndarray, covariance: np.ndarray) -> float:
    """The mean Mahalanobis distance of the patches from a model.

    Each patch averages the model's covariance with a matrix that is filled with the variance of its own features.
    That matrix has rank one, so the Sherman-Morrison formula lets one inverse serve all the patches.
    """
    gap, variance, inverse = mean - found, found.var(1, ddof=1), np.linalg.inv(covariance)
    weighted = gap @ inverse
    squared = (weighted * gap).sum(1) - variance * weighted.sum(1) ** 2 / (1 + variance * inverse.sum())
    return float(np.sqrt(2 * squared).mean())


@np.errstate(invalid="ignore", divide="ignore")
def features(channels: np.ndarray) -> np.ndarray:
    """Twelve numbers for each patch. A patch that is flat or black lacks some."""
    return np.log1p(np.column_stack([*_grey_features(channels), *_colour_features(channels)]))


def _grey_features(channels: np.ndarray) -> Iterator[np.ndarray]:
    normalised, mean, deviation = local_statistics(grey_levels(channels))
    yield _cut(normalised).var(1, ddof=1)
    vertical = _cut(normalised * np.roll(normalised, 1, axis=0))
    for side in (vertical >= 0, vertical <= 0):
        count = side.sum(1)
        centred = vertical - (vertical.sum(1, where=side) / count)[:, None]
        yield np.where(count, np.square(centred).sum(1, where=side) / np.maximum(1, count - 1), np.nan)
    yield _cut(deviation).mean(1)
    yield _cut(deviation / mean).mean(1)


def _colour_features(channels: np.ndarray) -> Iterator[np.ndarray]:
    red, green, blue = channels
    yellow_blue, red_green = 0.5 * red + 0.5 * green - blue, red.astype(float) - green
    for plane, noise in zip((0.299 * red + 0.587 * green + 0.114 * blue, yellow_blue, red_green), _NOISE, strict=True):
        yield _cut(_contrast_energy(plane, 255 * noise)).mean(1)
    yield _entropy(_cut(grey_levels(channels).astype(np.uint8)))
    darkest, brightest = channels.min(0), channels.max(0)
    yield _cut(darkest).mean(1) / 255
    yield _cut((brightest - darkest) / np.maximum(brightest, 1)).mean(1)
    opponents = _cut(red_green), _cut(yellow_blue)  # Hasler and Suesstrunk's colourfulness
    spread = np.sqrt(sum(each.var(1, ddof=1) for each in opponents))
    yield spread + 0.3 * np.hypot(*(each.mean(1) for each in opponents))


def _cut(plane: np.ndarray) -> np.ndarray:
    return patches(plane, _PATCH).reshape(-1, _PATCH**2)


def _contrast_energy(plane: np.ndarray, noise: float) -> np.ndarray:
    """The strength of a Gaussian's second derivatives, compressed towards the image's strongest, less the noise."""
    places = np.arange(_CONTRAST_TAPS) - 3 * _CONTRAST_SIGMA
    taps = (places**2 - _CONTRAST_SIGMA**2) * np.exp(-(places**2) / (2 * _CONTRAST_SIGMA**2))
    taps -= taps.mean()
    taps /= (taps * places**2 / 2).sum()  # so that a parabola gives its own second derivative
    margin, responses = _CONTRAST_TAPS // 2, []
    for axis, length in enumerate(plane.shape):
        # The release extends an image with copies of its outer rows, which are not mirrored.
        extended = plane.take(np.r_[:margin, :length, length - margin : length], axis)
        responses.append(ndimage.convolve1d(extended, taps, axis).take(np.r_[margin : margin + length], axis))
    contrast = np.hypot(*responses)
    energy = contrast * contrast.max() / (contrast + _SEMISATURATION * contrast.max()) - noise
    return np.where(energy > 1e-7, energy, 0)


def _entropy(levels: np.ndarray) -> np.ndarray:
    """In bits, for each row. Once a row is sorted, the length of each run is the count of one grey level."""
    ordered, length = np.sort(levels, axis=1), levels.shape[1]
    is_first = np.ones(ordered.shape, bool)
    is_first[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    starts = np.flatnonzero(is_first)
    shares = np.diff(starts, append=ordered.size) / length
    return np.bincount(starts // length, -shares * np.log2(shares))
