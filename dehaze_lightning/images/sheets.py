"""Pictures that set images side by side."""

from collections.abc import Mapping

import cv2
import numpy as np

from dehaze_lightning.images.pixels import UINT8, to_depth

_TILE_WIDTH = 480
_CAPTION_HEIGHT = 28
_GAP = 4


def captioned_row(images: Mapping[str, np.ndarray]) -> np.ndarray:
    """Images of one shape from left to right, each under its caption (ASCII), at a size fit for a screen."""
    return np.hstack([_tile(caption, image) for caption, image in images.items()])


def _tile(caption: str, image: np.ndarray) -> np.ndarray:
    height, width = image.shape[:2]
    zoom = min(_TILE_WIDTH / width, 2 * _TILE_WIDTH / height)
    size = max(1, round(width * zoom)), max(1, round(height * zoom))
    shown = cv2.resize(to_depth(image, UINT8), size, interpolation=cv2.INTER_AREA)
    tile = np.full((_CAPTION_HEIGHT + size[1] + _GAP, _TILE_WIDTH + 2 * _GAP, 3), 255, np.uint8)
    tile[_CAPTION_HEIGHT:-_GAP, _GAP : _GAP + size[0]] = shown
    cv2.putText(tile, caption, (_GAP, _CAPTION_HEIGHT - 8), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (0, 0, 0), 1, cv2.LINE_AA)
    return tile
