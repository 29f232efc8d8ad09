"""What NIQE and FADE share. Both compare statistics of an image's patches with a Gaussian that their authors fitted."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import io, ndimage
from torch import Tensor

from dehaze_lightning.errors import WeightsError

_GREY = (0.298936021293775, 0.587043074451121, 0.114020904255103)  # as in MATLAB's rgb2gray


def read_gaussian(
    path: Path, names: Sequence[tuple[str, str]], features: int, cure: str
) -> tuple[np.ndarray, np.ndarray]:
    """A mean and a covariance from a .mat or .npz file, under one of the pairs of `names`. Nothing is unpickled."""
    if not path.is_file():
        raise WeightsError(f"{path} is not a file. {cure}")
    try:
        with path.open("rb") as file:
            arrays = dict(np.load(file)) if path.suffix.lower() == ".npz" else io.loadmat(file)
        mean, covariance = next(
            [np.asarray(arrays[name], float) for name in both] for both in names if both[0] in arrays
        )
        return np.asarray_chkfinite(mean).reshape(features), np.asarray_chkfinite(covariance).reshape(
            features, features
        )
    except Exception as error:  # a damaged file fails in many ways
        raise WeightsError(f"{path} does not hold {' and '.join(names[0])} for {features} features. {cure}") from error


def whole_patches(image: Tensor, side: int) -> np.ndarray:
    """The 8-bit channels of an image in [0, 1], without the rows and columns that do not fill a patch."""
    height, width = (length - length % side for length in image.shape[1:])
    return image[:, :height, :width].detach().float().clamp(0, 1).mul_(255).round_().byte().cpu().numpy()


def grey_levels(channels: np.ndarray) -> np.ndarray:
    return np.round(_GREY[0] * channels[0] + _GREY[1] * channels[1] + _GREY[2] * channels[2])


def patches(plane: np.ndarray, side: int) -> np.ndarray:
    """From (height, width) to (patches, side, side)."""
    return plane.reshape(-1, side, plane.shape[1] // side, side).swapaxes(1, 2).reshape(-1, side, side)


def local_statistics(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pixel's distance from the local mean in local deviations (MSCN), with that mean and that deviation."""
    window = np.exp(-np.square(np.mgrid[-3:4, -3:4]).sum(0) / (2 * (7 / 6) ** 2))
    window /= window.sum()
    mean, mean_square = (ndimage.correlate(each, window, mode="nearest") for each in (grey, grey * grey))
    deviation = np.sqrt(np.abs(mean_square - mean * mean))
    return (grey - mean) / (deviation + 1), mean, deviation
