"""JPEG files.

libjpeg fills in what a damaged file lacks and merely warns. OpenCV hides those warnings, and simplejpeg passes them on.
"""

import re
from collections.abc import Iterator

import cv2
import numpy as np
import simplejpeg

from dehaze_lightning.errors import DataError
from dehaze_lightning.images.exif import EXIF_PREFIX, orientation_of, turned
from dehaze_lightning.images.formats import common
from dehaze_lightning.images.formats.pillow import in_srgb, opened, tags_in
from dehaze_lightning.images.limits import check_size
from dehaze_lightning.images.photo import Colours, Photo

_END = b"\xff\xd9"  # Some cameras leave this marker out, and a second one does no harm.
_PROGRESSIVE, _TABLES, _SCAN, _TAGS = 0xC2, 0xC4, 0xDA, 0xE1
_SECTOR = bytes(256)
_HARMLESS = re.compile("Invalid SOS parameters|color conversion|data precision|subsampling")
_SPARE_DATA = re.compile(r"(\d+) extraneous bytes")
_MOST_PADDING = 16  # bytes that an encoder may leave after its data, to fill a word


def pixels(data: bytes) -> np.ndarray:
    return turned(_stored(data), _orientation(data))


def photo(data: bytes) -> Photo:
    stored, header = _stored(data), opened(data + _END)
    profile = header.info.get("icc_profile")
    if header.mode == "CMYK" and profile:
        stored, profile = in_srgb(header), None
    comment = header.info.get("comment", b"").decode("utf-8", "replace").strip("\0")
    return Photo(
        turned(stored, _orientation(data)),
        is_grey=header.mode == "L",
        colours=Colours(profile),
        tags=tags_in(header.info, {"Comment": comment} if comment else {}),
    )


def _stored(data: bytes) -> np.ndarray:
    """Files that are unusual but not damaged go to OpenCV: inks, rare subsampling, or a slight breach of the standard.

    It refuses a file without an end marker, so it is given one only where the pixels were seen to be complete.
    """
    if _has_zeroed_sector(data):
        raise DataError("it is damaged: part of it is overwritten with zeros")
    try:
        height, width, space, _ = simplejpeg.decode_jpeg_header(data)
    except (ValueError, KeyError):
        return common.pixels(data, cv2.IMREAD_IGNORE_ORIENTATION)
    check_size(height, width)
    try:
        image = simplejpeg.decode_jpeg(data + _END)
        if space not in ("CMYK", "YCCK"):
            return image
        is_complete = True
    except ValueError as complaint:
        if _is_damage(str(complaint), data):
            raise DataError(f"it is damaged or cut short ({complaint})") from complaint
        is_complete = str(complaint).endswith("0xd9")
    return common.pixels(data + _END if is_complete else data, cv2.IMREAD_IGNORE_ORIENTATION)


def _is_damage(complaint: str, data: bytes) -> bool:
    """Data left over means that the decoder lost its place, unless it is padding.

    Some cameras pad a file with zeros, and a failed copy also ends in them. Only the first is whole without them.
    """
    if not (spare := _SPARE_DATA.search(complaint)):
        return not _HARMLESS.search(complaint)
    if int(spare[1]) <= _MOST_PADDING:
        return False
    try:
        simplejpeg.decode_jpeg(data.removesuffix(_END).rstrip(b"\0") + b"\0" + _END)
    except ValueError:
        return True
    return False


def _has_zeroed_sector(data: bytes) -> bool:
    """The decoder often finds its place again after one, and then has no complaint.

    Zeros among the pixels are legal only where they are the codes for a flat area. So they are judged only if a table
    gives its first code to something else, as every camera's does, and not in a progressive file.
    """
    if _SECTOR not in data:
        return False
    segments = list(_segments(data))
    scan = data[segments[-1][2] :].partition(_END)[0].rstrip(b"\0")
    return (
        _SECTOR in scan
        and all(kind != _PROGRESSIVE for kind, *_ in segments)
        and any(kind == _TABLES and _starts_with_detail(data[start:end]) for kind, start, end in segments)
    )


def _starts_with_detail(tables: bytes) -> bool:
    """Each Huffman table is its name, sixteen counts, and that many symbols. The symbol for flat is 0."""
    return len(tables) > 17 and (tables[17] != 0 or _starts_with_detail(tables[17 + sum(tables[1:17]) :]))


def _orientation(data: bytes) -> int:
    for kind, start, end in _segments(data):
        if kind == _TAGS and data.startswith(EXIF_PREFIX, start):
            return orientation_of(data[start + len(EXIF_PREFIX) : end])
    return 1


def _segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """The kind, start and end of each segment up to the pixels. Each begins with 0xFF, its kind and its length."""
    place, kind = 2, 0
    while kind != _SCAN and (place := data.find(b"\xff", place, -1)) >= 0:
        kind, start = data[place + 1], place + 4
        place += 1 if kind in (0, 0xFF) else 2 + int.from_bytes(data[place + 2 : start])
        yield kind, start, place
