"""Small pictures of results: an overview and a close-up of each image, and sheets that set them side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from dehaze_lightning.images.pixels import UINT8, to_depth

_WIDTH = 480
_CLOSE_UP = 96  # pixels of the image, a side
_CAPTION_HEIGHT = 28
_GAP = 4


@dataclass(frozen=True)
class Picture:
    """Versions of one image, by role. The close-ups all show the same place."""

    name: str
    overviews: dict[str, np.ndarray]
    close_ups: dict[str, np.ndarray]
    captions: Mapping[str, str]
    window: tuple[float, float, float, float]  # the close-up's left, top, width and height, as shares of the image

    @classmethod
    def of(cls, name: str, images: Mapping[str, np.ndarray], *, guide: str, captions: Mapping[str, str]) -> Self:
        """The close-up is where `images[guide]` has most detail, so that every model is shown at the same place."""
        height, width = images[guide].shape[:2]
        zoom = min(_WIDTH / width, 2 * _WIDTH / height)
        size = max(1, round(width * zoom)), max(1, round(height * zoom))
        overviews = {
            role: to_depth(cv2.resize(image, size, interpolation=cv2.INTER_AREA), UINT8)
            for role, image in images.items()
        }
        side = max(1, min(_CLOSE_UP, height // 2, width // 2))
        edges = np.abs(cv2.Laplacian(cv2.cvtColor(overviews[guide], cv2.COLOR_RGB2GRAY), cv2.CV_32F))
        reach = max(1, round(side * zoom))
        peak = np.unravel_index(cv2.blur(edges, (reach, reach), borderType=cv2.BORDER_CONSTANT).argmax(), edges.shape)
        top, left = (
            int(np.clip(at / zoom - side / 2, 0, length - side))
            for at, length in zip(peak, (height, width), strict=True)
        )
        close_ups = {
            role: to_depth(image[top : top + side, left : left + side], UINT8).copy() for role, image in images.items()
        }
        return cls(name, overviews, close_ups, captions, (left / width, top / height, side / width, side / height))


def comparison_sheet(pictures: Sequence[Picture]) -> np.ndarray:
    """A row for each picture, with its versions from left to right under their captions (ASCII)."""
    rows = ([_tile(each.captions[role], image) for role, image in each.overviews.items()] for each in pictures)
    return np.vstack([np.hstack(row) for row in rows])


def _tile(caption: str, image: np.ndarray) -> np.ndarray:
    height, width = image.shape[:2]
    tile = np.full((_CAPTION_HEIGHT + height + _GAP, _WIDTH + 2 * _GAP, 3), 255, np.uint8)
    tile[_CAPTION_HEIGHT:-_GAP, _GAP : _GAP + width] = image
    cv2.putText(tile, caption, (_GAP, _CAPTION_HEIGHT - 8), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (0, 0, 0), 1, cv2.LINE_AA)
    return tile
