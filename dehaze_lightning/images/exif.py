"""EXIF and XMP tags, and which way up they say a picture is.

Tags are edited where they lie. Writing them out afresh would move the camera maker's notes, which hold offsets.
"""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

EXIF_PREFIX = b"Exif\0\0"
FOLDERS = (34665, 34853)  # the tags that lead to those of the camera's settings, and of its place
# The tags that tell of the picture, and not of how a TIFF file stores it.
DESCRIBING_TAGS = {
    *(
        269,
        270,
        271,
        272,
        305,
        306,
        315,
        33432,
    ),  # name, description, maker, model, software, date, artist and copyright
    *(33550, 33922, 34264, 34735, 34736, 34737),  # GeoTIFF
}
_ORIENTATION, _CAMERA_FOLDER = 0x0112, 0x8769
_SIZE_TAGS = ((0x0100, 0x0101), (0xA002, 0xA003))  # width and height, of the file and as the camera gave them
_ENTRY = 12  # bytes: a tag's number, its type, its count and its value


def turned(image: np.ndarray, orientation: int) -> np.ndarray:
    """Turn and mirror stored pixels as one of EXIF's eight orientations asks."""
    if orientation in (5, 6, 7, 8):
        image = image.swapaxes(0, 1)
    rows, columns = (-1 if orientation in flipped else 1 for flipped in ((3, 4, 7, 8), (2, 3, 6, 7)))
    return np.ascontiguousarray(image[::rows, ::columns])


def orientation_of(exif: bytes) -> int:
    with suppress(struct.error):  # Viewers show a picture with broken tags as it is stored.
        for tag, place in _entries(exif, 4):
            if tag == _ORIENTATION:
                return _number(exif, "H", place + 8)
    return 1


def upright_exif(exif: bytes) -> bytes:
    """The tags for the picture once it has been turned upright and changed, so without its old thumbnail."""
    edited = bytearray(exif)
    with suppress(struct.error):
        places = dict(_entries(exif, 4))
        if _ORIENTATION in places:
            struct.pack_into(f"{_order(exif)}H", edited, places[_ORIENTATION] + 8, 1)
        start = _number(exif, "I", 4)
        struct.pack_into("I", edited, start + 2 + _ENTRY * _number(exif, "H", start), 0)  # the link to the thumbnail
        if _CAMERA_FOLDER in places:
            places |= _entries(exif, places[_CAMERA_FOLDER] + 8)
        for pair in _SIZE_TAGS if orientation_of(exif) > 4 else ():
            if all(tag in places for tag in pair):
                width, height = (slice(places[tag] + 2, places[tag] + _ENTRY) for tag in pair)
                edited[width], edited[height] = exif[height], exif[width]
    return bytes(edited)


def upright_xmp(xmp: bytes) -> bytes:
    return re.sub(rb"(tiff:Orientation(?:=[\"']|>))\d", rb"\g<1>1", xmp)


def _entries(exif: bytes, link: int) -> Iterator[tuple[int, int]]:
    """Each tag's number and place, in the folder of tags whose offset is stored at `link`."""
    start = _number(exif, "I", link)
    for place in range(start + 2, start + 2 + _ENTRY * _number(exif, "H", start), _ENTRY):
        yield _number(exif, "H", place), place


def _number(exif: bytes, kind: str, place: int) -> int:
    return struct.unpack_from(_order(exif) + kind, exif, place)[0]


def _order(exif: bytes) -> str:
    return "<" if exif.startswith(b"II") else ">"
