"""Writing a photograph with its alpha, colours and tags, and a mark by which it can be known again."""

import io
import re
import struct
import zlib
from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from PIL import Image

from dehaze_lightning.errors import DataError
from dehaze_lightning.images.colours import profile_space
from dehaze_lightning.images.exif import DESCRIBING_TAGS, EXIF_PREFIX, FOLDERS
from dehaze_lightning.images.photo import Photo
from dehaze_lightning.images.pixels import UINT8, to_depth
from dehaze_lightning.storage import write_bytes

MARK_KEY = "dehaze-lightning"
_QUALITY = 92  # of JPEG and WebP
_PNG_HEADER, _PNG_END = 33, 12  # bytes


def write_photo(path: Path, photo: Photo, mark: str) -> None:
    """In the format that the suffix names. The mark goes last, so a file that has it is whole."""
    encode = ENCODERS[path.suffix.lower()]
    if profile_space(photo.colours.profile) == "RGB" or encode is _webp:
        photo = replace(photo, is_grey=False)
    if profile_space(photo.colours.profile) != ("GRAY" if photo.is_grey else "RGB"):  # viewers ignore such a profile
        photo = replace(photo, colours=replace(photo.colours, profile=None))
    try:
        if photo.colours.hdr and encode is not _png:
            raise ValueError("only PNG can hold its HDR colours")
        data = encode(photo, f"{MARK_KEY}\0{mark};".encode())
    except (ValueError, OSError, SyntaxError, struct.error) as error:
        raise DataError(f"{path} cannot be written: {error}") from error
    write_bytes(path, data)


def photo_mark(path: Path) -> str | None:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 256))
        found = re.search(rb"%b\0([\w ]+);" % MARK_KEY.encode(), file.read())
    return found[1].decode() if found else None


def _samples(photo: Photo, dtype: np.dtype) -> np.ndarray:
    """(height, width, channels), as the file stores them."""
    colour = photo.pixels[..., 1:2] if photo.is_grey else photo.pixels
    samples = to_depth(colour if photo.alpha is None else np.dstack([colour, photo.alpha]), dtype)
    return samples.ravel().reshape(samples.shape)  # Encoders need plain strides, even along a side of one pixel.


def _png(photo: Photo, mark: bytes) -> bytes:
    """No library writes both 16-bit colour and tags, so the tags' chunks are put in after the header."""
    samples = _samples(photo, UINT8 if photo.pixels.dtype == UINT8 else np.dtype(np.uint16))
    png = imagecodecs.PNG
    data = memoryview(imagecodecs.png_encode(samples, level=1, strategy=png.STRATEGY.RLE, filter=png.FILTER.SUB))
    colours, tags = photo.colours, photo.tags
    texts = {key: text.encode() for key, text in tags.text.items() if key != MARK_KEY} | {"XML:com.adobe.xmp": tags.xmp}
    notes = [
        (b"cICP", colours.hdr and bytes([*colours.hdr, 0, 1])),
        (b"iCCP", colours.profile and b"ICC profile\0\0" + zlib.compress(colours.profile)),
        (b"pHYs", tags.dpi and struct.pack(">IIB", *(round(each / 0.0254) for each in tags.dpi), 1)),
        (b"eXIf", tags.exif),
        *((b"iTXt", text and key.encode("latin-1") + bytes(5) + text) for key, text in texts.items()),
    ]
    chunks = [_png_chunk(name, body) for name, body in notes if body]
    ending = _png_chunk(b"tEXt", mark), data[-_PNG_END:]
    return b"".join([data[:_PNG_HEADER], *chunks, data[_PNG_HEADER:-_PNG_END], *ending])


def _png_chunk(name: bytes, body: bytes) -> bytes:
    return len(body).to_bytes(4) + name + body + zlib.crc32(name + body).to_bytes(4)


def _jpeg(photo: Photo, mark: bytes) -> bytes:
    if photo.alpha is not None and (to_depth(photo.alpha, UINT8) < 255).any():
        raise ValueError("JPEG cannot hold its transparency; use png, tiff or webp")
    options = {"subsampling": "4:4:4", "comment": photo.tags.text.get("Comment"), "dpi": photo.tags.dpi or (0, 0)}
    data = _saved_by_pillow(replace(photo, alpha=None), "JPEG", **options)
    return data[:-2] + b"\xff\xfe" + (len(mark) + 2).to_bytes(2) + mark + data[-2:]  # a comment before the end marker


def _webp(photo: Photo, mark: bytes) -> bytes:
    data = _saved_by_pillow(photo, "WEBP")
    body = data[8:] + b"DHZE" + struct.pack("<I", len(mark)) + mark + bytes(len(mark) % 2)  # a chunk of our own
    return b"RIFF" + struct.pack("<I", len(body)) + body


def _saved_by_pillow(photo: Photo, kind: str, **options: Any) -> bytes:
    samples, tags, file = _samples(photo, UINT8), photo.tags, io.BytesIO()
    Image.fromarray(samples[..., 0] if samples.shape[2] == 1 else samples).save(
        file,
        kind,
        quality=_QUALITY,
        icc_profile=photo.colours.profile,
        exif=tags.exif and EXIF_PREFIX + tags.exif,
        xmp=tags.xmp,
        **options,
    )
    return file.getvalue()


def _tiff(photo: Photo, mark: bytes) -> bytes:
    """EXIF data is itself a TIFF file without pixels, so these are added to it.

    tifffile cannot write a camera's folders of tags, and Pillow cannot write 16-bit colour.
    """
    samples = _samples(photo, photo.pixels.dtype)
    height, width, channels = samples.shape
    is_float = samples.dtype.kind == "f"
    rows = max(1, 2**18 // samples[0].nbytes)
    steps = samples if is_float else np.diff(samples, axis=1, prepend=np.zeros_like(samples[:, :1]))
    strips = [zlib.compress(steps[top : top + rows].tobytes(), 1) for top in range(0, height, rows)]
    lengths = [len(strip) for strip in strips]
    layout = {
        256: width,
        257: height,
        258: (8 * samples.itemsize,) * channels,
        259: 8,  # Deflate
        262: 1 if photo.is_grey else 2,
        273: tuple(accumulate(lengths[:-1], initial=0)),  # Pillow adds the length of the tags to these offsets.
        277: channels,
        278: rows,
        279: tuple(lengths),
        284: 1,  # The channels are interleaved.
        317: 1 if is_float else 2,  # Integers are stored as differences from the left.
        338: None if photo.alpha is None else 2,
        339: (3 if is_float else 1,) * channels,
        700: photo.tags.xmp,
        34675: photo.colours.profile,
    }
    if photo.tags.dpi:
        layout |= {282: photo.tags.dpi[0], 283: photo.tags.dpi[1], 296: 2}
    exif = Image.Exif()
    exif.load(photo.tags.exif)
    for tag in set(exif) - DESCRIBING_TAGS - set(FOLDERS):
        del exif[tag]
    exif.update({tag: value for tag, value in layout.items() if value})
    for folder in FOLDERS:  # These are read now, in their own byte order.
        exif.get_ifd(folder)
    exif.endian = "<"
    return b"".join([exif.tobytes().removeprefix(EXIF_PREFIX), *strips, mark])


ENCODERS: dict[str, Callable[[Photo, bytes], bytes]] = {
    ".png": _png,
    ".jpg": _jpeg,
    ".jpeg": _jpeg,
    ".tif": _tiff,
    ".tiff": _tiff,
    ".webp": _webp,
}
