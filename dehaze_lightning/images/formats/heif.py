"""HEIC and AVIF, which are two codecs in one container."""

import io
import re

import imagecodecs
import numpy as np
import pillow_heif

from dehaze_lightning.images.colours import numbered_colours
from dehaze_lightning.images.exif import orientation_of, turned
from dehaze_lightning.images.formats.channels import rgb_and_alpha
from dehaze_lightning.images.formats.pillow import exif_in, opened, tags_in
from dehaze_lightning.images.limits import check_size
from dehaze_lightning.images.photo import Colours, Photo
from dehaze_lightning.images.pixels import to_full_range


def pixels(data: bytes) -> np.ndarray:
    return photo(data).pixels


def photo(data: bytes) -> Photo:
    if re.search(b"avi[fs]", data[8 : int.from_bytes(data[:4])]):  # among the brands that the first box lists
        header = opened(data)
        check_size(*header.size[::-1])
        info, count, premultiplied = dict(header.info), getattr(header, "n_frames", 1), False
        # Pillow cuts pixels to 8 bits, and imagecodecs crashes on an animation.
        stored = np.array(header) if count > 1 else imagecodecs.avif_decode(data, numthreads=1)
        samples = turned(stored, orientation_of(exif_in(header.info)))  # Pillow puts the container's turn there.
        twelve_bit = re.search(rb"av1C\x81.[\x60-\x7f\xe0-\xff]", data, re.DOTALL)
        bits = 12 if twelve_bit else 10
    else:
        file = pillow_heif.open_heif(io.BytesIO(data), convert_hdr_to_8bit=False, hdr_to_16bit=False)
        check_size(*file.size[::-1])
        info, count, premultiplied = file.info, len(file), file.premultiplied_alpha
        samples, bits = np.array(file), file.info["bit_depth"]  # libheif turns it upright.
    if samples.dtype == np.uint16:
        samples = to_full_range(samples, bits)
    grey = np.atleast_3d(samples).shape[2] < 3
    colours = Colours(info.get("icc_profile") or None)
    if not colours.profile and (numbers := re.search(rb"colrnclx\0(.)\0(.)", data, re.DOTALL)):
        colours = numbered_colours(ord(numbers[1]), ord(numbers[2]), grey=grey)
    return Photo(
        *rgb_and_alpha(samples, premultiplied=premultiplied),
        is_grey=grey,
        colours=colours,
        tags=tags_in(info),
        left_out=f"{count} pictures" if count > 1 else None,
    )
