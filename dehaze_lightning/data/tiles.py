"""Cutting pairs into a grid of tiles, as the SIA-MT paper does."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np

from dehaze_lightning.data.pairs import Cutter, Pair, Reader
from dehaze_lightning.errors import ConfigError, DataError
from dehaze_lightning.metrics.ssim import WINDOW


@dataclass(frozen=True, slots=True)
class Tile:
    pair: Pair
    index: int  # row by row
    per_side: int

    @property
    def name(self) -> str:
        path = PurePosixPath(self.pair.name)
        return str(path.with_stem(f"{path.stem}#{self.index}"))

    @property
    def scene(self) -> str:
        return self.pair.scene

    @property
    def size(self) -> tuple[int, int]:
        rows, columns = self._window()
        return rows.stop - rows.start, columns.stop - columns.start

    @property
    def content(self) -> str:
        return f"{self.pair.content}#{self.index}/{self.per_side**2}"

    def whole(self, read: Reader) -> tuple[np.ndarray, np.ndarray]:
        hazy, clear = self.pair.whole(read)
        return hazy[self._window()], clear[self._window()]

    def sample(self, read: Reader, cut: Cutter, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        hazy, clear = cut(self.whole(read))
        return hazy, clear

    def _window(self) -> tuple[slice, slice]:
        """Tiles differ by at most a pixel, and cover the image exactly."""
        rows, columns = (
            slice(place * side // self.per_side, (place + 1) * side // self.per_side)
            for place, side in zip(divmod(self.index, self.per_side), self.pair.size, strict=True)
        )
        return rows, columns


def cut_into_tiles(pairs: Sequence[Pair], count: int) -> list[Tile]:
    if not isinstance(count, int) or count < 1 or math.isqrt(count) ** 2 != count:
        raise ConfigError(f"data.tiles must be a square number, such as 16 or 64, not {count}.")
    per_side = math.isqrt(count)
    if small := next((pair for pair in pairs if min(pair.size) < per_side * WINDOW), None):
        raise DataError(f"{small.name} is too small for {count} tiles of at least {WINDOW} pixels a side.")
    return [Tile(pair, index, per_side) for pair in pairs for index in range(count)]
