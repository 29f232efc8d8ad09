"""Smooth random maps over a scene, or over the part of it that a training crop shows."""

from dataclasses import dataclass

import cv2
import numpy as np

_LONGEST_SIDE = 256  # maps are smooth, so they are drawn small and enlarged


@dataclass(frozen=True)
class View:
    """An image of `height` x `width` pixels that shows `extent` of each side of a scene, from (`top`, `left`)."""

    height: int
    width: int
    top: float = 0.0
    left: float = 0.0
    extent: float = 1.0

    @property
    def map_size(self) -> tuple[int, int]:
        shrink = min(1.0, _LONGEST_SIDE / max(self.height, self.width))
        return max(1, round(self.height * shrink)), max(1, round(self.width * shrink))

    def coordinates(self) -> tuple[np.ndarray, np.ndarray]:
        """A column of y and a row of x, each from 0 to 1 across the scene."""
        rows, columns = (np.linspace(0, self.extent, side, dtype=np.float32) for side in self.map_size)
        return rows[:, None] + np.float32(self.top), columns[None] + np.float32(self.left)

    def noise(self, rng: np.random.Generator, cells: int, *, octaves: int = 1, roughness: float = 0.5) -> np.ndarray:
        """Noise of about unit deviation, with `cells` blobs across the scene and finer ones in each octave."""
        y, x = (np.ascontiguousarray(axis) for axis in np.broadcast_arrays(*self.coordinates()))
        amplitudes = [roughness**octave for octave in range(octaves)]
        total = np.zeros(self.map_size, np.float32)
        for octave, amplitude in enumerate(amplitudes):
            count = cells * 2**octave
            knots = rng.standard_normal((count + 4, count + 4), np.float32)
            total += amplitude * cv2.remap(knots, x * count + 1.5, y * count + 1.5, cv2.INTER_CUBIC)
        return total / np.float32(0.86 * np.linalg.norm(amplitudes))  # cubic interpolation keeps 86% of the deviation

    def enlarge(self, values: np.ndarray) -> np.ndarray:
        """A map at the image's size, height x width x channels."""
        if values.shape[:2] != (self.height, self.width):
            values = cv2.resize(values, (self.width, self.height), interpolation=cv2.INTER_LINEAR)
        return np.atleast_3d(values)
