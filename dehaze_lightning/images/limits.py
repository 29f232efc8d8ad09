"""The largest image that is accepted."""

import os
import warnings

from dehaze_lightning.errors import DataError

MAX_MEGAPIXELS = 250


def check_size(height: int, width: int) -> None:
    if height * width > MAX_MEGAPIXELS * 10**6:
        raise DataError(f"{width}x{height} is over the limit of {MAX_MEGAPIXELS} megapixels")


def limit_decoder() -> None:
    """Make OpenCV refuse larger files from their headers. It reads this once, when it is imported."""
    os.environ["OPENCV_IO_MAX_IMAGE_PIXELS"] = str(MAX_MEGAPIXELS * 10**6)


def trust_our_limit() -> None:
    """Pillow has lower limits of its own, and warns of odd tags without naming the file."""
    from PIL import Image, PngImagePlugin

    Image.MAX_IMAGE_PIXELS = MAX_MEGAPIXELS * 10**6
    PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY  # An editor's XMP can pass its one megabyte.
    warnings.filterwarnings("ignore", module=r"PIL\.(Tiff|Jpeg)ImagePlugin")
