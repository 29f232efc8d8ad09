"""Turning the several ways in which files describe their colours into ICC profiles, which every format can hold."""

from collections.abc import Sequence

import imagecodecs
import numpy as np

from dehaze_lightning.images.photo import Colours

# The x and y of white, red, green and blue, by their numbers in ITU-T H.273.
_D65 = (0.3127, 0.329)
_SRGB = (*_D65, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
_PRIMARIES = {
    5: (*_D65, 0.64, 0.33, 0.29, 0.6, 0.15, 0.06),  # PAL
    6: (*_D65, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07),  # NTSC
    9: (*_D65, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),  # BT.2020
    11: (0.314, 0.351, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),  # DCI-P3
    12: (*_D65, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),  # Display P3
}
_GAMMAS = {4: 2.2, 5: 2.8, 8: 1.0}  # The other curves of ordinary range are displayed as sRGB's is.
_PQ, _HLG = 16, 18


def numbered_colours(primaries: int, transfer: int, *, grey: bool) -> Colours:
    """HEIC, AVIF and newer PNG files may give two numbers in place of a profile."""
    if transfer in (_PQ, _HLG):
        return Colours(hdr=(primaries, transfer))
    return measured_colours(_PRIMARIES.get(primaries), _GAMMAS.get(transfer), grey=grey)


def measured_colours(chromaticities: Sequence[float] | None, gamma: float | None, *, grey: bool) -> Colours:
    """What is not given is as in sRGB."""
    if chromaticities is None and gamma is None:
        return Colours()
    levels = np.linspace(0, 1, 1024)
    light = levels**gamma if gamma else np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    points = list(chromaticities or _SRGB)
    profile = imagecodecs.cms_profile(
        "gray" if grey else "rgb",
        whitepoint=points[:2],
        primaries=None if grey else points[2:],
        transferfunction=np.rint(light * 65535).astype(np.uint16),
    )
    return Colours(bytes(profile))


def profile_space(profile: bytes | None) -> str:
    """`RGB`, `GRAY`, `CMYK` and so on, from the profile's header."""
    return (profile or b"")[16:20].decode("latin-1").strip()
