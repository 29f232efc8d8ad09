"""Measuring whether a hazy and a clear image really are a pair.

Haze dims a scene's detail but does not move it, so the detail of a true pair lines up even where little can be seen.
A glance at a few hundred points settles most pairs, and only the rest are searched for a shift or a turn.
Brightness is counted in levels of 255 throughout.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Literal, NamedTuple

import cv2
import numpy as np

from dehaze_lightning.images.pixels import FLOAT32, UINT8, to_depth

# Real pairs are never exactly aligned: those of Dense-Haze differ by up to 2.8 pixels in 1,600.
_SHIFT_PIXELS, _SHIFT_SHARE = 3.5, 0.0028
_FAINT_SHARE, _FAINT_SHIFT_PIXELS = 0.25, 5.0  # with under this share of its detail left, an image is hard to place
_GLANCE_POINTS = 24  # along each side
# Of a point and its four neighbours: their mean, and their second differences across and down.
_AROUND_A_POINT = np.array([[0.2] * 5, [-2, 1, 0, 1, 0], [-2, 0, 1, 0, 1]], FLOAT32)
_SEARCH_SIDE, _COARSEST_SIDE = 320, 10
_COPY_DIFFERENCE = 1.5  # between the means of blocks; JPEG at quality 30 moves them by about 1

# Agreement is a correlation of detail. Significance is the same in standard deviations of what chance gives: that of
# unrelated photographs reaches about 5, and that of the most opaque pair of Dense-Haze is over 30.
_SURE_AGREEMENT, _SURE_SIGNIFICANCE = 0.8, 8.0
_CHANCE_AGREEMENT, _CHANCE_SIGNIFICANCE = 0.6, 5.5
_DETAILED_SIGNIFICANCE = 25.0  # of a clear image against itself

# How to undo each way in which a hazy image may be turned.
_TURNS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "mirrored": np.fliplr,
    "flipped top to bottom": np.flipud,
    "turned by 180 degrees": lambda image: image[::-1, ::-1],
    "turned clockwise": np.rot90,
    "turned anticlockwise": lambda image: np.rot90(image, -1),
    "mirrored and turned anticlockwise": np.transpose,
    "mirrored and turned clockwise": lambda image: image[::-1, ::-1].T,
}

# Three findings say that no likeness was seen. That proves nothing by itself if the clear image is small or smooth
# (`doubtful`), or if the hazy one is nearly opaque (`faint`), and the rest of the set then decides.
Finding = Literal["sure", "likely", "doubtful", "faint", "unrelated", "moved", "copy"]


class Comparison(NamedTuple):
    finding: Finding
    gain: float = 0.0  # the hazy image's contrast as a share of the clear one's, which haze puts under 1
    significance: float = _SURE_SIGNIFICANCE
    movement: str = ""  # how the hazy image is moved, if it is


def compare(hazy: np.ndarray, clear: np.ndarray) -> Comparison:
    """Both are (height, width, 3), of one size and of any depth."""
    points = _glance_points(*hazy.shape[:2])
    hazy_mean, hazy_detail, hazy_bends = _glance(hazy, points)
    clear_mean, clear_detail, clear_bends = _glance(clear, points)
    gain = float(hazy_detail.dot(clear_detail)) / (float(clear_detail.dot(clear_detail)) + clear_detail.size)
    if abs(hazy_mean - clear_mean) < 2 * _COPY_DIFFERENCE and _is_copy(hazy, clear):
        return Comparison("copy")
    # A longer exposure raises contrast too, as a night camera's may in fog, so a brighter image gets no credit for it.
    gain = round(gain * min(1.0, (clear_mean + 1) / (hazy_mean + 1)), 2)
    # Both directions must agree, because a shift along an edge does not change that edge. Small pictures need more
    # agreement, since their points lie close together and so are fewer in effect.
    if min(map(_correlation, hazy_bends, clear_bends)) > (0.25 if min(hazy.shape[:2]) >= 256 else 0.5):
        return Comparison("sure", gain)
    return _search(hazy, clear)._replace(gain=gain)


def _tolerated_shift(height: int, width: int) -> float:
    return max(_SHIFT_PIXELS, _SHIFT_SHARE * max(height, width))


def _levels(pixels: np.ndarray) -> np.ndarray:
    return pixels.astype(FLOAT32) if pixels.dtype == UINT8 else to_depth(pixels, FLOAT32) * 255


@lru_cache(maxsize=16)
def _glance_points(height: int, width: int) -> np.ndarray:
    """Flat indices into the green channel: a grid, and the same grid a little to the left, right, top and bottom."""
    step = min(round(0.6 * _tolerated_shift(height, width)), (min(height, width) - 1) // 2)
    rows, columns = (np.linspace(step, side - 1 - step, _GLANCE_POINTS).astype(int) for side in (height, width))
    offsets = np.array([0, -step, -step * width, step, step * width])
    return 3 * (offsets[:, None] + (rows[:, None] * width + columns).ravel()) + 1


def _glance(image: np.ndarray, points: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """An image's brightness, its coarse detail from point to point, and its fine detail across and down at each."""
    seen = _AROUND_A_POINT.dot(_levels(image.take(points)))
    coarse, fine = seen[0].reshape(_GLANCE_POINTS, -1), seen[1:]
    fine /= np.abs(fine) + 2  # so that a few strong edges, such as a timestamp's, do not decide
    return cv2.mean(coarse)[0], cv2.Laplacian(coarse, -1).ravel(), fine


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    return float(first.dot(second)) / math.sqrt(float(first.dot(first)) * float(second.dot(second)) + 1e-9)


def _is_copy(hazy: np.ndarray, clear: np.ndarray) -> bool:
    """Compression and resizing change pixels, but hardly the mean of a block of them, which any haze does change."""
    block = max(min(8, *hazy.shape[:2]), min(hazy.shape[:2]) // 8)
    first, second = _reduced(hazy, block), _reduced(clear, block)
    difference = math.sqrt(np.square(first - second).mean())
    return difference <= min(_COPY_DIFFERENCE, 0.08 * float(second.mean()))  # a dark scene has less to change


def _reduced(image: np.ndarray, factor: int) -> np.ndarray:
    """Grey, with the mean of each block of `factor` pixels a side."""
    height, width = (side // factor for side in image.shape[:2])
    pixels = image[: height * factor, : width * factor]
    grey = cv2.cvtColor(pixels if pixels.dtype == UINT8 else _levels(pixels), cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA).astype(FLOAT32, copy=False)


def _search(hazy: np.ndarray, clear: np.ndarray) -> Comparison:
    factor = min(math.ceil(max(hazy.shape[:2]) / _SEARCH_SIDE), max(1, min(hazy.shape[:2]) // _COARSEST_SIDE))
    first, second = _reduced(hazy, factor), _reduced(clear, factor)
    hazy_detail, clear_detail = _detail(first), _detail(second)
    is_faint = _spread(_band(first)) < _FAINT_SHARE * _spread(_band(second))
    surface = _agreement_at_every_shift(hazy_detail, clear_detail)
    chance = _spread(surface)
    sure = min(_SURE_AGREEMENT, _SURE_SIGNIFICANCE * chance)
    agreement, best = float(surface[0, 0]), float(surface.max())

    # A symmetrical scene lines up a little with its mirror image, so turns are tried before a weak match is believed.
    if best < 0.3:
        for name, undo in _TURNS.items():
            turned = undo(hazy_detail)
            if turned.shape == clear_detail.shape and np.vdot(turned, clear_detail) > max(sure, 1.5 * best):
                return Comparison("moved", movement=name)
    if best > sure:
        shift = factor * _peak_distance(surface)
        if shift > max(_tolerated_shift(*hazy.shape[:2]), is_faint * _FAINT_SHIFT_PIXELS) and best > 1.05 * agreement:
            return Comparison("moved", movement=f"shifted by about {shift:.0f} pixels")
        return Comparison("sure" if agreement > _SURE_AGREEMENT or agreement > 2 * sure else "likely")

    # Noise and compression can hide the finest detail, so coarser detail gets its turn.
    is_detailed, is_blank = _is_detailed(second), _spread(first) < 1
    significance = agreement / chance
    while min(first.shape) >= 2 * _COARSEST_SIDE:
        first, second = cv2.pyrDown(first), cv2.pyrDown(second)
        surface = _agreement_at_every_shift(_detail(first), _detail(second))
        agreement = max(agreement, float(surface[0, 0]))
        significance = max(significance, float(surface[0, 0]) / _spread(surface))
    if is_blank or significance > _CHANCE_SIGNIFICANCE:  # nothing can be said against a white-out
        return Comparison("likely")
    if is_detailed:
        return Comparison("faint" if is_faint else "unrelated", significance=round(significance, 1))
    return Comparison("likely" if agreement > _CHANCE_AGREEMENT else "doubtful", significance=round(significance, 1))


def _band(grey: np.ndarray) -> np.ndarray:
    return cv2.blur(grey, (3, 3)) - cv2.blur(grey, (7, 7))


def _detail(grey: np.ndarray) -> np.ndarray:
    """Detail at one strength everywhere, whatever the light and the haze there, and of unit length overall."""
    band = _band(grey)
    detail = band / np.sqrt(cv2.blur(band * band, (9, 9)) + 0.01)
    return detail / math.sqrt(np.vdot(detail, detail) + 1e-9)


def _is_detailed(clear: np.ndarray) -> bool:
    """Whether an image has so much detail that any true partner would be seen to share some."""
    if np.count_nonzero(np.abs(_band(clear)) > 2) < 2000:
        return False
    detail = _detail(clear)
    return 1 / _spread(_agreement_at_every_shift(detail, detail)) > _DETAILED_SIGNIFICANCE


def _agreement_at_every_shift(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Indexed by rows and columns of shift, which wrap round. Padding brings the sides to lengths that are quick."""
    rows, columns = (cv2.getOptimalDFTSize(side) - side for side in first.shape)
    one, other = (
        cv2.dft(cv2.copyMakeBorder(each, 0, rows, 0, columns, cv2.BORDER_CONSTANT)) for each in (first, second)
    )
    return cv2.idft(cv2.mulSpectrums(one, other, 0, conjB=True), flags=cv2.DFT_SCALE | cv2.DFT_REAL_OUTPUT)


def _spread(values: np.ndarray) -> float:
    return float(cv2.meanStdDev(values)[1].item()) + 1e-6


def _peak_distance(surface: np.ndarray) -> float:
    """How far the best shift lies from none, to a fraction of a cell, by a parabola through its neighbours."""
    row, column = np.unravel_index(surface.argmax(), surface.shape)
    offsets = []
    for line, place in ((surface[:, column], row), (surface[row], column)):
        before, peak, after = line.take([place - 1, place, place + 1], mode="wrap")
        fraction = 0.5 * (before - after) / min(before - 2 * peak + after, -1e-9)
        offsets.append((place + len(line) // 2) % len(line) - len(line) // 2 + fraction)
    return math.hypot(*offsets)
