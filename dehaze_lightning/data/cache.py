"""Keeping decoded images in memory, because decoding a large one takes far longer than cropping it."""

from pathlib import Path

import numpy as np

from dehaze_lightning.images.files import read_image


class ImageCache:
    """A reader that keeps images until `capacity` bytes are used.

    It never evicts: an epoch visits every image once, in random order, so no policy would hit more often.
    """

    def __init__(self, capacity: int) -> None:
        self._free = capacity
        self._images: dict[Path, np.ndarray] = {}

    def __call__(self, path: Path) -> np.ndarray:
        image = self._images.get(path)
        if image is None:
            image = read_image(path)
            if image.nbytes <= self._free:
                image.flags.writeable = False
                self._images[path] = image
                self._free -= image.nbytes
        return image


class LatestPair:
    """A reader that keeps the last two images, for scoring the tiles of a pair one after another."""

    def __init__(self) -> None:
        self._images: dict[Path, np.ndarray] = {}

    def __call__(self, path: Path) -> np.ndarray:
        if path not in self._images:
            self._images = dict(list(self._images.items())[-1:]) | {path: read_image(path)}
        return self._images[path]
