"""NIQE: how far an image's statistics lie from those of pristine photographs. It needs no clear image.

Mittal, Soundararajan and Bovik, "Making a 'Completely Blind' Image Quality Analyzer",
https://doi.org/10.1109/LSP.2012.2227726
"""

import math
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from scipy.special import gamma
from torch import Tensor

from dehaze_lightning.metrics.measures import Measure
from dehaze_lightning.metrics.published.image_mean import ImageMean
from dehaze_lightning.metrics.published.luma import luma
from dehaze_lightning.metrics.published.scene_statistics import (
    grey_levels,
    local_statistics,
    patches,
    read_gaussian,
    whole_patches,
)

_PATCH = 96
_NAMES = (("mu_prisparam", "cov_prisparam"), ("mu_pris_param", "cov_pris_param"))
_CURE = "NIQE needs its authors' modelparameters.mat, or BasicSR's niqe_pris_params.npz."
_NEIGHBOURS = ((0, 1), (1, 0), (1, 1), (1, -1))
_HALVING_TAPS = np.array([-3, -9, 29, 111, 111, 29, -9, -3]) / 256  # antialiased bicubic, as in MATLAB's imresize

# A generalised Gaussian's shape is read from a table of mean(|x|)^2 / mean(x^2), which rises with the shape.
_SHAPES = np.arange(200, 10_001) / 1000
_RATIOS = gamma(2 / _SHAPES) ** 2 / (gamma(1 / _SHAPES) * gamma(3 / _SHAPES))
_BETWEEN_RATIOS = (_RATIOS[:-1] + _RATIOS[1:]) / 2


class NIQE(ImageMean):
    """`channel` is `grey`, as in the authors' release, or `y`, as in BasicSR."""

    higher_is_better = False

    def __init__(self, *, parameters: str, channel: str = "grey") -> None:
        super().__init__()
        if channel not in ("grey", "y"):
            raise ValueError(f"channel must be grey or y, not {channel}")
        self.channel = channel
        self.measure = Measure("NIQE" if channel == "grey" else "NIQE-Y", 3, "", self.higher_is_better)
        self.pristine = read_gaussian(Path(parameters).expanduser(), _NAMES, 36, _CURE)

    def update(self, preds: Tensor) -> None:
        self.check_size(preds, _PATCH)
        self.add(map(self._distance, preds))

    def _distance(self, image: Tensor) -> float:
        channels = whole_patches(image, _PATCH)
        if self.channel == "grey":
            found = features(grey_levels(channels))
        else:
            found = features((255 * luma(torch.from_numpy(channels) / 255)[0, 0]).round().double().numpy())
        if not len(complete := found[np.isfinite(found).all(1)]):
            return math.nan  # every patch is flat
        covariance = np.cov(complete, rowvar=False) if len(complete) > 1 else 0
        gap = self.pristine[0] - np.nanmean(found, axis=0)
        return math.sqrt(gap @ np.linalg.pinv((self.pristine[1] + covariance) / 2) @ gap)


def features(grey: np.ndarray) -> np.ndarray:
    """36 numbers for each patch: 18 at full size and 18 at half size."""
    half = ndimage.correlate1d(grey, _HALVING_TAPS, axis=0, mode="reflect")[1::2]
    half = ndimage.correlate1d(half, _HALVING_TAPS, axis=1, mode="reflect")[:, 1::2]
    return np.hstack([_features_at_scale(grey, _PATCH), _features_at_scale(half, _PATCH // 2)])


def _features_at_scale(grey: np.ndarray, side: int) -> np.ndarray:
    normalised = patches(local_statistics(grey)[0], side)
    # Values are sorted by sign. In a flat region that would be the sign of a rounding error, which can move the score
    # by 5% from one library to another. The exact value there is 0.
    normalised[np.abs(normalised) < 1e-10] = 0
    shape, left, right = fit_asymmetric_gaussian(normalised)
    columns = [shape, (left + right) / 2]
    for step in _NEIGHBOURS:
        shape, left, right = fit_asymmetric_gaussian(normalised * np.roll(normalised, step, axis=(1, 2)))
        columns += [shape, (right - left) * gamma(2 / shape) / gamma(1 / shape), left, right]
    return np.column_stack(columns)


@np.errstate(invalid="ignore", divide="ignore")
def fit_asymmetric_gaussian(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The shape and the left and right scales of a generalised Gaussian for each patch, by matching moments."""
    axes, squares = (1, 2), values * values
    left, right = (np.sqrt(squares.sum(axes, where=side) / side.sum(axes)) for side in (values < 0, values > 0))
    skew = left / right
    ratio = np.abs(values).mean(axes) ** 2 / squares.mean(axes) * (skew**3 + 1) * (skew + 1) / (skew**2 + 1) ** 2
    # A patch whose values all have one sign has no ratio. The authors' code then takes the table's first shape.
    shape = _SHAPES[np.searchsorted(_BETWEEN_RATIOS, np.nan_to_num(ratio))]
    spread_to_scale = np.sqrt(gamma(1 / shape) / gamma(3 / shape))
    return shape, left * spread_to_scale, right * spread_to_scale
