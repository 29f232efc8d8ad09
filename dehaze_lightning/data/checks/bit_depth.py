"""Noticing 16-bit files that hold 8, 10, 12 or 14-bit values, as industrial cameras write them.

Such a file reads as a nearly black picture, on which every model scores far too well.
"""

from collections.abc import Sequence

import numpy as np

_FULL = 16


def used_bits(image: np.ndarray) -> int:
    """The least of 8, 10, 12, 14 and 16 bits that hold a 16-bit image's values, and 0 for any other image."""
    if image.dtype != np.uint16:
        return 0
    peak = int(image.max())
    bits = next((bits for bits in (8, 10, 12, 14) if peak < 2**bits), _FULL)
    # An 8-bit picture that was widened properly holds only multiples of 257, however dark it is.
    return bits if bits < _FULL and (image[::4, ::4] % 257).any() else _FULL


def unfilled(bits: Sequence[int]) -> dict[int, int]:
    """The places of those images of one set whose `used_bits` are too few, each with the depth of its data.

    A night scene may stay under a quarter of white, as 14-bit data does, so that counts only if most of the set does.
    """
    if not any(bits):
        return {}
    wide = [each for each in bits if each]
    limit = 14 if 2 * wide.count(_FULL) < len(wide) else 12
    depth = max((each for each in wide if each <= limit), default=0)
    return {place: depth for place, each in enumerate(bits) if 0 < each <= limit}


def describe_bits(bits: int) -> str:
    return f"holds {bits}-bit values in a 16-bit file, and so is nearly black until multiplied by {2 ** (_FULL - bits)}"
