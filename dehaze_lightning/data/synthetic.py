"""Pairs whose hazy image is made from the clear one when it is needed."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dehaze_lightning.data.haze.fields import View
from dehaze_lightning.data.haze.outdoor import outdoor_haze
from dehaze_lightning.data.pairs import Cutter, Reader, text_seed
from dehaze_lightning.data.probing import Probe
from dehaze_lightning.images.pixels import FLOAT32, UINT8, to_depth


@dataclass(frozen=True)
class SyntheticPair:
    """Whole, it always has the same haze, one for each `variant`. Every training crop gets new haze."""

    path: Path
    probe: Probe
    scene: str
    variant: int = 0

    @property
    def name(self) -> str:
        return f"{self.path.stem}_{self.variant}"

    @property
    def size(self) -> tuple[int, int]:
        return self.probe.size

    @property
    def content(self) -> str:
        return f"outdoor-{self.variant}:{self.probe.digest}"

    def whole(self, read: Reader) -> tuple[np.ndarray, np.ndarray]:
        return _hazed(read(self.path), View(*self.size), np.random.default_rng(text_seed(self.name)))

    def sample(self, read: Reader, cut: Cutter, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        (clear,) = cut([read(self.path)])
        clear = clear[:, :, rng.permutation(3)]  # a few photographs must stand for every colour
        extent = len(clear) / min(self.size)
        top, left = rng.uniform(0, 1 - extent, 2)
        return _hazed(clear, View(len(clear), clear.shape[1], top, left, extent), rng)


def _hazed(clear: np.ndarray, view: View, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    return to_depth(outdoor_haze(to_depth(clear, FLOAT32), view, rng), UINT8), clear
