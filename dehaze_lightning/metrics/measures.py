"""Every measure that results carry, and how it is printed."""

from collections.abc import Mapping
from typing import Any, NamedTuple

# The key under which a summary describes the measures that it holds beyond the usual five.
EXTRA_MEASURES = "extra_measures"


class Measure(NamedTuple):
    heading: str
    digits: int
    unit: str = ""
    higher_is_better: bool | None = None  # None if a user's metric does not say

    def shown(self, value: float) -> str:
        return f"{self.heading} {value:.{self.digits}f}{self.unit}"


MEASURES = {
    "psnr": Measure("PSNR", 2, " dB", higher_is_better=True),
    "ssim": Measure("SSIM", 4, higher_is_better=True),
    "mse": Measure("MSE", 1, higher_is_better=False),
    "ciede2000": Measure("CIEDE2000", 2, higher_is_better=False),
    "haze": Measure("haze", 3, higher_is_better=False),
}


def measures_of(summary: Mapping[str, Any]) -> dict[str, Measure]:
    """Every measure that an evaluation's summary has a value for, with the usual ones first."""
    extra = {name: Measure(**fields) for name, fields in summary.get(EXTRA_MEASURES, {}).items()}
    return {name: measure for name, measure in (MEASURES | extra).items() if summary.get(name) is not None}


def beside(dehazed: Mapping[str, float], hazy: Mapping[str, float]) -> dict[str, float]:
    """The values of both images as the columns of one row of a table."""
    return {**dehazed, **{f"hazy_{name}": value for name, value in hazy.items()}}
