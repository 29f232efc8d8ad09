"""How much a run's score varies by chance, estimated from all the rows of a study together.

The study is a randomised block design: a score is its row's true score, plus what its seed does to every row, plus
noise. One comparison has only two or three differences to judge that noise by, so it borrows from the other rows, as
in the moderated t-test (Smyth, 2004). Rows are not all equally noisy, and three guards keep the error rate when they
are not. Borrowing never lowers a variance below what the compared rows show themselves. It adds few degrees of
freedom. And a row that is plainly noisier than the rest neither lends nor borrows.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

# These limits were set by simulation, so that at most 6% of studies with no true effect claim one.
_FEWEST_ROWS = 4  # Three rows cannot tell which of them is the noisy one.
_MOST_LENT = 7  # degrees of freedom
_MOST_LENT_TO_TWO_SEEDS = 2
_FALSE_ALARMS = 0.05  # the share of equally noisy studies in which some row is taken to be wild


@dataclass(frozen=True)
class Noise:
    variances: np.ndarray  # For each row: the larger of its own and the pooled one, or 0 if it is not pooled.
    pooled: np.ndarray  # For each row: whether it is part of the pool.
    wild: np.ndarray  # For each row: whether it was left out for being much noisier than the others.
    freedom: int = 0  # the pool's degrees of freedom

    @classmethod
    def of(cls, scores: np.ndarray) -> Self:
        """`scores` has a line for each row and a column for each seed, with NaN where there is no run."""
        usable = np.isfinite(scores).sum(1) > 1
        variances, pooled = np.zeros(len(scores)), np.zeros_like(usable)
        if usable.sum() < _FEWEST_ROWS:
            return cls(variances, pooled, np.zeros_like(usable))
        rows, fit = _calm_rows(scores, np.flatnonzero(usable))
        pooled[rows] = True
        variances[rows] = np.maximum(fit.row_variances, fit.variance)
        return cls(variances, pooled, usable & ~pooled, fit.freedom)

    def moderate(self, weights: np.ndarray, variance: float, freedom: int) -> tuple[float, int]:
        """The variance and degrees of freedom to use for a weighted sum of rows, given those that it shows itself."""
        involved = weights != 0
        # Two seeds cannot prove that a row is wild. Its comparisons keep their own variance, but may still borrow.
        if not (self.pooled | (self.wild & (freedom == 1)))[involved].all():
            return variance, freedom
        most = _MOST_LENT if freedom > 1 else _MOST_LENT_TO_TWO_SEEDS
        lenders = self.pooled.sum() + self.wild[involved].sum() - 2
        spare = self.freedom - freedom + self.wild[involved].sum()
        return max(variance, float(weights**2 @ self.variances)), freedom + int(max(0, min(most, lenders, spare)))


@dataclass(frozen=True)
class _Fit:
    """What is left of the scores after least squares has taken out the effects of rows and of seeds."""

    squares: float
    freedom: int
    row_squares: np.ndarray  # For each row: by how much `squares` would fall without it.
    row_freedom: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray) -> Self:
        present = np.isfinite(scores)
        counts = present.sum(1)
        centred = np.nan_to_num(scores - np.nanmean(scores, 1, keepdims=True))
        # With each row's mean removed, only the seeds' effects are left to solve for. Every row adds one term to
        # their normal equations, so the fits without each row are all solved in one batch with the whole fit.
        both = present[:, :, None] & present[:, None, :]
        equations = both * (np.eye(scores.shape[1]) - 1 / counts[:, None, None])
        matrices, sums, squares, freedom = (
            np.concatenate([terms.sum(0, keepdims=True), terms.sum(0) - terms])
            for terms in (equations, centred, (centred**2).sum(1), counts - 1)
        )
        values, vectors = np.linalg.eigh(matrices)
        solved = values > 1e-9
        explained = np.einsum("fsv,fs->fv", vectors, sums) ** 2 / np.where(solved, values, np.inf)
        squares, freedom = np.maximum(squares - explained.sum(1), 0), freedom - solved.sum(1)
        return cls(squares[0], int(freedom[0]), np.maximum(squares[0] - squares[1:], 0), freedom[0] - freedom[1:])

    @property
    def variance(self) -> float:
        return self.squares / max(1, self.freedom)

    @property
    def row_variances(self) -> np.ndarray:
        return self.row_squares / np.maximum(1, self.row_freedom)

    def chances(self) -> np.ndarray:
        """For each row, the p-value of an F-test that it is no noisier than the others."""
        rest = self.freedom - self.row_freedom
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = self.row_variances / (np.maximum(self.squares - self.row_squares, 0) / rest)
            return np.nan_to_num(special.fdtrc(self.row_freedom, rest, ratios), nan=1)


def _calm_rows(scores: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, _Fit]:
    """Takes away the noisiest row, up to a third of them, and stops after the last one that stood out.

    As in Rosner's test for several outliers, it goes on past a row that does not stand out, because two wild rows
    hide each other. Each later step is stricter, so that false alarms stay rare.
    """
    fit = _Fit.of(scores[rows])
    calm = rows, fit
    for step in range(len(rows) // 3):
        chances = fit.chances()
        stands_out = chances.min() < _FALSE_ALARMS / len(rows) / max(1, 5 * step**2)
        rows = np.delete(rows, chances.argmin())
        fit = _Fit.of(scores[rows])
        if stands_out:
            calm = rows, fit
    return calm
