"""PNG, WebP, BMP and the other formats whose pixels OpenCV reads rightly."""

import re
import struct
from collections.abc import Iterator

import cv2
import imagecodecs
import numpy as np
from PIL import Image

from dehaze_lightning.errors import DataError
from dehaze_lightning.images.colours import measured_colours, numbered_colours
from dehaze_lightning.images.exif import orientation_of, turned
from dehaze_lightning.images.formats.pillow import exif_in, opened, tags_in
from dehaze_lightning.images.limits import MAX_MEGAPIXELS
from dehaze_lightning.images.photo import Colours, Photo

cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # Our errors name the file, and OpenCV's do not.

_PNG = b"\x89PNG\r\n\x1a\n"


def pixels(data: bytes, flags: int = 0) -> np.ndarray:
    try:
        image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH | flags)
    except cv2.error as error:
        if "MAX_IMAGE_PIXELS" in str(error):
            raise DataError(f"it is over the limit of {MAX_MEGAPIXELS} megapixels") from error
        image = None
    if image is None:
        raise DataError("it is empty, cut short or not an image")
    return image


def photo(data: bytes) -> Photo:
    stored = pixels(data, cv2.IMREAD_IGNORE_ORIENTATION)
    chunks = list(_png_chunks(data)) if data.startswith(_PNG) else []
    # Pillow finds the tags that follow a PNG file's pixels only by decoding those, so the pixels are put last.
    notes = [chunk for name, chunk in chunks if name not in (b"IDAT", b"fdAT", b"fcTL", b"IEND")]
    header = opened(b"".join([_PNG, *notes, b"\0\0\0\0IDAT"]) if chunks else data)
    grey, orientation = Image.getmodebase(header.mode) == "L", orientation_of(exif_in(header.info))
    alpha = None
    if header.has_transparency_data:
        whole = imagecodecs.png_decode(data) if chunks else np.array(header.convert("RGBA"))
        alpha = turned(whole[..., -1], orientation)
    text = {
        key: value
        for key, value in header.info.items()
        if chunks and isinstance(key, str) and isinstance(value, str) and not key.startswith("XML:")
    }
    return Photo(
        turned(stored, orientation),
        alpha,
        grey,
        _colours(header, b"".join(notes), grey=grey),
        tags_in(header.info, text),
        left_out="several frames" if getattr(header, "is_animated", False) else None,
    )


def _colours(header: Image.Image, notes: bytes, *, grey: bool) -> Colours:
    """A PNG file can describe its colours in four ways, and this is their order of precedence."""
    if numbers := re.search(rb"\0\0\0\x04cICP(..)", notes, re.DOTALL):
        return numbered_colours(numbers[1][0], numbers[1][1], grey=grey)
    if header.info.get("icc_profile") or "srgb" in header.info:
        return Colours(header.info.get("icc_profile"))
    gamma = header.info.get("gamma")
    return measured_colours(header.info.get("chromaticity"), 1 / gamma if gamma else None, grey=grey)


def _png_chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Each chunk's name, and the whole of it."""
    place, name = len(_PNG), b""
    while name != b"IEND" and place + 8 <= len(data):
        length, name = struct.unpack_from(">I4s", data, place)
        yield name, memoryview(data)[place : place + length + 12]
        place += length + 12
