"""Choosing the figure's images and boxes, and making what each of its panels shows."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np
from torch import Tensor

from dehaze_lightning.data.folders.names import fold
from dehaze_lightning.data.pairs import Pair
from dehaze_lightning.errors import ConfigError, DataError
from dehaze_lightning.images.pixels import UINT8, to_depth
from dehaze_lightning.images.sheets import Picture
from dehaze_lightning.inference.evaluation import eight_bit
from dehaze_lightning.metrics.own_metrics import image_values
from dehaze_lightning.metrics.protocols import Protocol
from dehaze_lightning.metrics.strips import as_pixels
from dehaze_lightning.terminal import listing

if TYPE_CHECKING:
    from torchmetrics import Metric

_LONGEST_SIDE = 800  # pixels: over 400 dpi at the width of a column


class Box(NamedTuple):
    """In pixels of the image, from its top left corner."""

    left: int
    top: int
    width: int
    height: int

    @classmethod
    def parse(cls, text: str) -> Box:
        if not re.fullmatch(r"\s*\d+\s*(,\s*\d+\s*){3}", text) or 0 in (box := cls(*map(int, text.split(","))))[2:]:
            raise ConfigError(f"--box takes LEFT,TOP,WIDTH,HEIGHT in whole pixels, such as 120,80,96,96, not {text}.")
        return box

    @classmethod
    def of_most_detail(cls, clear: np.ndarray) -> Box:
        window = Picture.of("", {"clear": to_depth(clear, UINT8)}, guide="clear", captions={}).window
        return cls(*(round(share * side) for share, side in zip(window, clear.shape[1::-1] * 2, strict=True)))

    def check_inside(self, pair: Pair) -> None:
        height, width = pair.size
        if self.left + self.width > width or self.top + self.height > height:
            raise ConfigError(f"The box {','.join(map(str, self))} leaves {pair.name}, which is {width}x{height}.")


@dataclass(frozen=True)
class Panel:
    overview: np.ndarray
    close_up: np.ndarray  # the box's own pixels
    scores: Mapping[str, float]

    @classmethod
    def of(cls, image: np.ndarray, box: Box, scores: Mapping[str, float]) -> Panel:
        image, zoom = to_depth(image, UINT8), min(1, _LONGEST_SIDE / max(image.shape[:2]))
        size = [max(1, round(side * zoom)) for side in image.shape[1::-1]]
        close_up = image[box.top : box.top + box.height, box.left : box.left + box.width].copy()
        return cls(cv2.resize(image, size, interpolation=cv2.INTER_AREA), close_up, scores)

    @classmethod
    def scored(
        cls, output: Tensor, clear: np.ndarray, box: Box, protocol: Protocol, metrics: Mapping[str, Metric]
    ) -> Panel:
        """The scores are those of the whole image, as `dehaze eval` gives them."""
        target = as_pixels(clear, output.device)
        scores = protocol.score(output, target)._asdict() | image_values(metrics, output, target, protocol.prepare)
        return cls.of(eight_bit(output), box, scores)


@dataclass(frozen=True)
class Row:
    pair: Pair
    box: Box
    panels: list[Panel]  # the hazy image, each method's output and the clear image


def pairs_named(name: str, pairs: Sequence[Pair]) -> list[Pair]:
    """The pairs whose hazy file has this name, with or without its folders and suffix.

    If there are none, those whose name goes on after it with another word, as 51_hazy.png does after 51.
    """
    wanted = f"/{fold(name.replace(chr(92), '/')).removeprefix('./')}"
    paths = [(pair, PurePosixPath("/", fold(pair.name))) for pair in pairs]
    exact = [pair for pair, path in paths if any(str(each).endswith(wanted) for each in (path, path.with_suffix("")))]
    return exact or [pair for pair, path in paths if re.search(rf"{re.escape(wanted)}[-_ ][^/]*$", str(path))]


def find_pair(name: str, pairs: Sequence[Pair]) -> Pair:
    found = pairs_named(name, pairs)
    if len(found) > 1:
        raise DataError(f"--image {name} fits several images. Give one of:\n{listing([pair.name for pair in found])}")
    if not found:
        stems = [PurePosixPath(pair.name).stem for pair in pairs]
        close = get_close_matches(name, stems, cutoff=0)
        raise DataError(f"The data has no hazy image named {name}. The closest names are {', '.join(close)}.")
    return found[0]
