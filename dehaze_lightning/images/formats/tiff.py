"""TIFF files, in any layout and compression."""

import io
import logging
from dataclasses import replace
from itertools import islice

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from dehaze_lightning.errors import DataError
from dehaze_lightning.images.exif import DESCRIBING_TAGS, FOLDERS, turned
from dehaze_lightning.images.formats.channels import rgb_and_alpha
from dehaze_lightning.images.formats.pillow import in_srgb, opened, tags_in
from dehaze_lightning.images.limits import check_size
from dehaze_lightning.images.photo import Colours, Photo, Tags
from dehaze_lightning.images.pixels import UINT8, to_full_range

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # Our errors name the file, and its warnings do not.

_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_MOST_PAGES = 50
_INTEROP = 40965  # a link to a further folder of tags
_LAYOUT_NOTES = ('{"shape"', "ImageJ=", "<?xml")  # how descriptions start that tell of the pixels' layout


def pixels(data: bytes) -> np.ndarray:
    return _untagged(data).pixels


def photo(data: bytes) -> Photo:
    return replace(_untagged(data), tags=_tags(data))


def _untagged(data: bytes) -> Photo:
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        page = file.pages.first
        if page.is_reduced or page.is_dng or data[8:10] == b"CR" or page.photometric == PHOTOMETRIC.CFA:
            raise DataError("it is a camera's raw file, or starts with a preview; develop or convert it first")
        check_size(page.imagelength, page.imagewidth)
        # Only so many, because a damaged file's pages can form a loop.
        listed = {each.offset: each.aspage() for each in islice(file.pages, _MOST_PAGES)}
        pages = page.imagedepth * sum(not (each.is_reduced or each.is_mask) for each in listed.values())
        left_out = "several pages" if pages > 1 else None
        is_jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG) and page.photometric == PHOTOMETRIC.YCBCR
        if not is_jpeg and page.photometric not in (*_GREY, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE):
            return Photo(in_srgb(opened(data)), left_out=left_out)  # Pillow turns it upright.
        samples = turned(_samples(page), int(page.tags.valueof("Orientation", 1)))
        bands = samples.shape[2]
        if bands > 4:
            raise DataError(f"it has {bands} bands, and there is no telling which are red, green and blue")
        last = page.extrasamples[-1] if page.extrasamples else None
        if bands % 2 == 0 and last == EXTRASAMPLE.UNSPECIFIED:
            left_out = left_out or "a band that is neither a colour nor alpha"
        rgb, alpha = rgb_and_alpha(samples, premultiplied=last == EXTRASAMPLE.ASSOCALPHA)
        return Photo(rgb, alpha, bands < 3, Colours(page.iccprofile), left_out=left_out)


def _samples(page: tifffile.TiffPage) -> np.ndarray:
    """(height, width, bands), with white as the largest value of the dtype."""
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # (separate bands, height, width, interleaved bands)
    samples = np.moveaxis(planes, 0, 2).reshape(page.imagelength, page.imagewidth, -1)
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        palette = (page.colormap >> 8 if page.colormap.max() > 255 else page.colormap).astype(UINT8)
        return np.dstack([palette.T[samples[..., 0].astype(np.intp)], samples[..., 1:].astype(UINT8)])
    if samples.dtype.kind in "bu" and page.bitspersample < 8:
        samples = samples.astype(UINT8) * np.uint8(255 // (2**page.bitspersample - 1))
    elif samples.dtype == np.uint16:
        samples = to_full_range(samples, page.bitspersample)
    elif samples.dtype == np.float16:
        samples = samples.astype(np.float32)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        samples[..., 0] = 1 - samples[..., 0] if samples.dtype.kind == "f" else ~samples[..., 0]
    return samples


def _tags(data: bytes) -> Tags:
    """Those that describe the picture, and not how its pixels were stored."""
    exif, folders = Image.Exif(), Image.Exif()
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        page = file.pages.first
        for tag in page.tags.values():
            if tag.code in FOLDERS:  # tifffile gives their tags by name, and Pillow in a form that can be written
                folders.bigtiff, folders.endian = file.is_bigtiff, file.byteorder
                folders.load_from_fp(io.BytesIO(data), page.offset)
                exif[tag.code] = {key: value for key, value in folders.get_ifd(tag.code).items() if key != _INTEROP}
            elif tag.code in DESCRIBING_TAGS and not str(tag.value).startswith(_LAYOUT_NOTES):
                exif[tag.code] = tag.value.encode() if isinstance(tag.value, str) else tag.value
        xmp, unit = page.tags.valueof("XMP", b""), {2: 1, 3: 2.54}.get(page.tags.valueof("ResolutionUnit", 1), 0)
        dpi = [unit * each for each in page.resolution]
    return tags_in({"exif": exif and exif.tobytes(), "xmp": xmp.encode() if isinstance(xmp, str) else xmp, "dpi": dpi})
