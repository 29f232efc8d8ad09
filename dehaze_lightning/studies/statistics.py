"""Intervals and verdicts: over seeds for how training varies, and over scenes for how test images vary."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

from dehaze_lightning.studies.noise import Noise

ALPHA = 0.05
POWER = 0.8
UNCLEAR = "no clear difference"
_ROUNDING = 1e-9  # A smaller difference between equal scores comes from floating-point sums.


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float | None  # half the width of the interval; one value gives none


@dataclass(frozen=True)
class Difference:
    """A measured difference, before an error rate has been chosen for it."""

    mean: float
    count: int  # of seeds or scenes
    standard_error: float = 0.0
    freedom: int = 0  # With no degrees of freedom there is no interval.


@dataclass(frozen=True)
class Comparison:
    difference: Estimate  # Its interval holds together with all the others of its family.
    count: int  # of seeds or scenes
    verdict: str | None
    detectable: float | None  # the true difference that this test would find 80% of the time

    @property
    def is_clear(self) -> bool:
        return self.verdict in ("better", "worse", "higher", "lower")

    @property
    def is_decided(self) -> bool:
        return self.verdict not in (None, UNCLEAR)

    @property
    def bound(self) -> float | None:
        """The largest difference, in either direction, that the interval allows."""
        return None if self.difference.margin is None else abs(self.difference.mean) + self.difference.margin


def estimate(values: Sequence[float]) -> Estimate:
    """The mean and its 95% Student's t interval."""
    if len(values) < 2:
        return Estimate(values[0], None)
    standard_error = float(np.std(values, ddof=1)) / math.sqrt(len(values))
    return Estimate(math.fsum(values) / len(values), _critical(ALPHA, len(values) - 1) * standard_error)


def over_seeds(scores: np.ndarray, weights: np.ndarray, noise: Noise) -> Difference | None:
    """A weighted sum of the rows of `scores`, paired by seed, on the seeds that all those rows have."""
    involved = weights != 0
    values = weights[involved] @ scores[involved]
    values = values[np.isfinite(values)]
    if len(values) < 2:
        return Difference(float(values[0]), 1) if len(values) else None
    variance, freedom = noise.moderate(weights, float(values.var(ddof=1)), len(values) - 1)
    return Difference(float(values.mean()), len(values), math.sqrt(variance / len(values)), freedom)


def over_scenes(differences: np.ndarray, scenes: np.ndarray) -> Difference:
    """The mean of each image's difference. `scenes` numbers the images' scenes from 0.

    Images of one scene rise and fall together, so the error comes from leaving out one whole scene at a time (the
    cluster jackknife). With one image a scene this is the paired t-test.
    """
    sums, sizes = np.bincount(scenes, differences), np.bincount(scenes)
    mean, count = float(differences.mean()), len(sizes)
    if count < 2:
        return Difference(mean, count)
    without = (sums.sum() - sums) / (sizes.sum() - sizes)
    effective = int(sizes.sum() ** 2 // (sizes**2).sum())  # Scenes of unequal size count as fewer (Kish).
    return Difference(mean, count, math.sqrt((count - 1) * np.mean((without - mean) ** 2)), max(1, effective - 1))


def compare(
    found: Difference, *, alpha: float, higher_is_better: bool | None = True, within_db: float | None = None
) -> Comparison:
    """A t-test at the error rate `alpha`. An unclear difference that is surely under `within_db` is equivalent."""
    if not found.freedom:
        return Comparison(Estimate(found.mean, None), found.count, None, None)
    margin = _critical(alpha, found.freedom) * found.standard_error
    if abs(found.mean) <= max(margin, _ROUNDING):
        is_small = within_db is not None and abs(found.mean) + margin < within_db
        verdict = f"equivalent within {within_db:g} dB" if is_small else UNCLEAR
    elif higher_is_better is None:
        verdict = "higher" if found.mean > 0 else "lower"
    else:
        verdict = "better" if (found.mean > 0) == higher_is_better else "worse"
    detectable = _detectable_shift(alpha, found.freedom) * found.standard_error
    return Comparison(Estimate(found.mean, margin), found.count, verdict, detectable)


@cache
def _critical(alpha: float, freedom: int) -> float:
    return float(-special.stdtrit(freedom, alpha / 2))


@cache
def _detectable_shift(alpha: float, freedom: int) -> float:
    """In standard errors: the non-centrality at which the test has its power."""
    critical = _critical(alpha, freedom)
    if critical > 100:  # Here only the estimate of the noise matters, and the exact sum is slow.
        return critical * math.sqrt(special.chdtri(freedom, 1 - POWER) / freedom)
    return float(special.nctdtrinc(freedom, 1 - POWER, critical))
