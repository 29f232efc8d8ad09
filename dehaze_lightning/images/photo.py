"""A photograph, with all that its file says beside its pixels."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Colours:
    """What the pixel values mean. With neither field, they are sRGB."""

    profile: bytes | None = None  # ICC
    hdr: tuple[int, int] | None = None  # primaries and transfer curve as ITU-T H.273 numbers them


@dataclass(frozen=True)
class Tags:
    """Date, camera, place and the like. None of them changes how the picture looks."""

    exif: bytes = b""  # from its TIFF header on
    xmp: bytes = b""
    dpi: tuple[float, float] | None = None
    text: Mapping[str, str] = field(default_factory=dict)  # a PNG file's notes, or a JPEG file's comment


@dataclass(frozen=True)
class Photo:
    pixels: np.ndarray  # RGB and upright
    alpha: np.ndarray | None = None  # height x width, of the same dtype; the pixels are not multiplied by it
    is_grey: bool = False  # whether the file stores one channel
    colours: Colours = Colours()
    tags: Tags = Tags()
    left_out: str | None = None  # what else the file holds, such as "several pages"
