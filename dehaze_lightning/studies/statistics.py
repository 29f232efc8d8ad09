"""What a few seeds can and cannot show. The seed is the unit: test images are shared by all runs, and are no sample."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean, stdev

from scipy import optimize, stats

ALPHA = 0.05
POWER = 0.8


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float | None  # half the width of the interval; one value gives none


@dataclass(frozen=True)
class Comparison:
    difference: Estimate  # its interval holds together with all the others of its family
    pairs: int
    verdict: str | None
    detectable: float | None  # the true difference that this test would find 80% of the time


def estimate(values: Sequence[float], *, alpha: float = ALPHA) -> Estimate:
    """The mean and its Student's t interval."""
    if len(values) < 2:
        return Estimate(values[0], None)
    return Estimate(fmean(values), _critical(alpha, len(values)) * stdev(values) / math.sqrt(len(values)))


def compare(differences: Sequence[float], *, family: int) -> Comparison:
    """A paired t-test, as one of `family` that together make a false claim at most 5% of the time (Bonferroni).

    Bonferroni holds however the tests depend on each other, as those that share a baseline do, and unlike
    stepwise methods it gives intervals that agree with its verdicts.
    """
    count, alpha = len(differences), ALPHA / max(1, family)
    difference = estimate(differences, alpha=alpha)
    if difference.margin is None:
        return Comparison(difference, count, None, None)
    is_clear = abs(difference.mean) > difference.margin
    verdict = ("better" if difference.mean > 0 else "worse") if is_clear else "no clear difference"
    return Comparison(
        difference, count, verdict, _detectable_shift(alpha, count) * stdev(differences) / math.sqrt(count)
    )


@cache
def _critical(alpha: float, count: int) -> float:
    return float(stats.t.isf(alpha / 2, count - 1))


@cache
def _detectable_shift(alpha: float, count: int) -> float:
    """In standard errors: the non-centrality at which the test has its power."""
    critical = _critical(alpha, count)
    return optimize.brentq(lambda shift: stats.nct.sf(critical, count - 1, shift) - POWER, 0, 2 * critical + 4)
