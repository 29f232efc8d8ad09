"""A reader for each family of image files, chosen by a file's first bytes, because names often mislead.

Each has `pixels(data)`, which is quick, and `photo(data)`, which also reads alpha, colours and tags. A run's id rests
on what `pixels` returns, so that must never change for a file that it reads rightly.

No one library would do. libvips comes nearest, but its wheels read neither HEIC nor BMP, it passes a half-zeroed JPEG
file, and it hangs in the forked workers of a data loader.
"""

import re
from importlib import import_module
from typing import Protocol, cast

import numpy as np

from dehaze_lightning.images.photo import Photo

_SIGNATURES = {
    "jpeg": re.compile(rb"\xff\xd8\xff"),
    "common": re.compile(rb"\x89PNG|RIFF....WEBP|GIF8[79]a|BM....\0\0\0\0|P[56]\s+[\d#]", re.DOTALL),
    "tiff": re.compile(rb"II[*+]\0|MM\0[*+]"),
    "heif": re.compile(rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1|avi[fs])", re.DOTALL),
}


class Reader(Protocol):
    def pixels(self, data: bytes) -> np.ndarray: ...

    def photo(self, data: bytes) -> Photo: ...


def family_of(data: bytes) -> str | None:
    return next((name for name, signature in _SIGNATURES.items() if signature.match(data)), None)


def reader_for(data: bytes) -> Reader:
    """Imported only when needed, since most jobs meet one family."""
    return cast(Reader, import_module(f"{__name__}.{family_of(data) or 'common'}"))
