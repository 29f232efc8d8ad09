"""What Pillow reads for several formats: their tags, and colours that are not RGB."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image, ImageCms

from dehaze_lightning.images.colours import profile_space
from dehaze_lightning.images.exif import EXIF_PREFIX, upright_exif, upright_xmp
from dehaze_lightning.images.photo import Tags


def opened(data: bytes) -> Image.Image:
    """This reads the header only."""
    return Image.open(io.BytesIO(data))


def exif_in(info: Mapping[Any, Any]) -> bytes:
    return (info.get("exif") or b"").removeprefix(EXIF_PREFIX)


def tags_in(info: Mapping[Any, Any], text: Mapping[str, str] | None = None) -> Tags:
    """For the upright picture."""
    dpi = (float(info["dpi"][0]), float(info["dpi"][1])) if info.get("dpi") else (0, 0)
    is_sound = all(0 < each < 2**16 for each in dpi)
    return Tags(upright_exif(exif_in(info)), upright_xmp(info.get("xmp") or b""), dpi if is_sound else None, text or {})


def in_srgb(image: Image.Image) -> np.ndarray:
    """The colours that a viewer shows for CMYK, YCbCr or Lab pixels."""
    if image.mode == "CMYK" and profile_space(profile := image.info.get("icc_profile", b"")) == "CMYK":
        shown = ImageCms.profileToProfile(image, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB")
        return np.array(shown)
    return np.array(image.convert("RGB"))
