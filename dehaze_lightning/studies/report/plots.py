"""Where everything goes in the plots, in percent of a panel. plots.svg.jinja draws them.

Every row has a line or a panel of its own, under its name, so no mark can hide another and none depends on colour.
Positions are in percent so that a plot can fit any screen while its text keeps its size.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Self

import numpy as np
from matplotlib.ticker import MaxNLocator

from dehaze_lightning.errors import DataError
from dehaze_lightning.studies.report import tables
from dehaze_lightning.studies.report.findings import Entry, Findings, retraining
from dehaze_lightning.studies.statistics import Comparison, Estimate
from dehaze_lightning.training.loggers.metrics_file import read_column
from dehaze_lightning.training.run_folder import RunFolder

MAX_CURVES = 30
_MAX_POINTS = 150


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    is_log: bool = False

    @classmethod
    def around(cls, title: str, values: Iterable[float], *, is_cost: bool = False) -> Self:
        low, high = min(values := list(values), default=0), max(values, default=1)
        if is_cost and (least := min((each for each in values if each > 0), default=high)) * 10 < high:
            return cls(f"{title} (log)", least / 1.5, high * 1.5, True)
        room = 0.07 * (high - low) if high - low > 1e-6 * abs(high) else 0.1 * abs(high) or 1
        if is_cost:  # Costs that differ by a few percent must not land at opposite ends.
            room = max(room, 0.15 * high - (high - low) / 2)
        return cls(title, low - room, high + room)

    def share(self, value: float) -> float:
        if self.is_log:
            return math.log(max(value, self.low) / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)

    def at(self, value: float) -> float:
        return round(100 * min(1, max(0, self.share(value))), 2)

    def ticks(self, most: int = 3) -> list[tuple[float, str]]:
        if self.is_log:
            powers = range(math.ceil(math.log10(self.low)), math.floor(math.log10(self.high)) + 1)
            values = [10.0**power for power in powers][:: math.ceil(len(powers) / most)]
        else:
            for bins in (most, most + 2, most + 4):  # A scale cannot be read from fewer than two numbers.
                values = list(MaxNLocator(bins, steps=[1, 2, 5, 10]).tick_values(self.low, self.high))
                if sum(map(self._is_inside, values)) > 1:
                    break
        return [(self.at(value), _short(value)) for value in values if self._is_inside(value)]

    def _is_inside(self, value: float) -> bool:
        return 0.02 <= self.share(value) <= 0.98


def _short(value: float) -> str:
    size, suffix = next((each for each in ((1e6, "M"), (1e3, "k")) if abs(value) >= each[0]), (1, ""))
    return f"{round(value / size, 9) + 0:g}{suffix}"


@dataclass(frozen=True)
class Mark:
    value: Estimate
    over_images: bool = False
    tone: str = ""  # better, worse or neither


@dataclass(frozen=True)
class Spot:
    """What one line shows on one axis."""

    marks: list[Mark]
    text: str
    verdict: tables.Marked | None = None


@dataclass(frozen=True)
class Lanes:
    """A line for each row, across one or more axes."""

    axes: list[Axis]
    lines: list[tuple[tables.Marked, list[Spot]]]
    band: float | None = None  # For differences: how far either side of zero counts as equivalent.


def forest(findings: Findings, data: str) -> Lanes:
    """Each row's difference in PSNR from the baseline, and then the main effects."""
    lines = []
    for row, entry in findings.on(data):
        found = entry.over_seeds.get("psnr"), entry.over_images.get("psnr")
        if any(found):
            lines.append((tables.Marked(row.label, remark=tables.remarks(findings, row, entry)), [_spot(*found)]))
    lines += [
        (tables.Marked(effect.label, remark="main effect"), [_spot(effect.over_seeds["psnr"], None)])
        for effect in findings.effects
        if effect.data == data
    ]
    values = [mark.value for _, (spot,) in lines for mark in spot.marks]
    ends = [0, -findings.within_db, findings.within_db, *_ends(values)]
    return Lanes([Axis.around("PSNR less the baseline's, dB", ends)], lines, findings.within_db)


def _spot(by_seeds: Comparison | None, by_images: Comparison | None) -> Spot:
    judged = [(each, each is by_images) for each in (by_seeds, by_images) if each and each.verdict]
    if not judged:
        value = next(each.difference for each in (by_seeds, by_images) if each)
        return Spot([Mark(value)], tables.interval(value, 2, "+"), tables.Marked("no verdict"))
    first, is_by_images = judged[0]
    verdict = tables.verdict(first)
    # Only the interval that gives the verdict is coloured.
    marks = [Mark(each.difference, by_image, verdict.mark * (each is first)) for each, by_image in judged]
    verdict = tables.Marked(verdict.text, verdict.mark, "over test images" * is_by_images)
    return Spot(marks, tables.interval(first.difference, 2, "+"), verdict)


def _ends(values: Sequence[Estimate]) -> list[float]:
    """What an axis must span. An interval far wider than the rest runs off it, so that the rest stay readable."""
    most = 4 * median([each.margin for each in values if each.margin] or [0])
    return [each.mean + side * min(each.margin or 0, most) for each in values for side in (-1, 1)]


def cost(findings: Findings, data: str) -> Lanes:
    """PSNR beside each cost, from the least arithmetic to the most."""
    scored = [
        (row, psnr) for row, entry in findings.on(data) if (psnr := entry.pooled("psnr")) and row.macs is not None
    ]
    scored.sort(key=lambda each: (each[0].macs, -each[1].mean))
    axes = [Axis.around("PSNR ↑, dB", _ends([psnr for _, psnr in scored]))]
    axes += [
        Axis.around(title, (getattr(row, key) * unit for row, _ in scored), is_cost=True)
        for key, (title, unit) in tables.COSTS.items()
    ]
    lines = []
    for row, psnr in scored:
        spots = [Spot([Mark(psnr)], f"{psnr.mean:.2f}")]
        for key, (_, unit) in tables.COSTS.items():
            spots.append(Spot([Mark(Estimate(getattr(row, key) * unit, None))], tables.cost(row, key)))
        lines.append((tables.Marked(row.label, remark=tables.remarks(findings, row, row.entries[data])), spots))
    return Lanes(axes, lines)


@dataclass(frozen=True)
class Curve:
    """One row's panel."""

    name: str
    across: Axis
    up: Axis
    points: np.ndarray  # lines of step, least, mean and greatest over the seeds
    baseline: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))

    def path(self, points: np.ndarray, column: int) -> str:
        return " ".join(f"{self.across.at(each[0])},{100 - 100 * self.up.share(each[column]):.1f}" for each in points)


def curves(findings: Findings, data: str) -> dict[str, list[Curve]]:
    """Validation PSNR on one scale with the baseline behind it, and each row's own loss on its own scale."""
    entries = [(row.label, entry) for row, entry in findings.on(data) if entry.runs][:MAX_CURVES]
    psnr, loss = (
        [(name, points) for name, entry in entries if len(points := _over_seeds(findings, entry, column))]
        for column in ("val/psnr", "train/loss")
    )
    steps = Axis.around("step", [0, *(points[-1, 0] for _, points in (*psnr, *loss))])
    shared = Axis.around("", (value for _, points in psnr for value in _settled(points)))
    baseline = dict(psnr).get(findings.rows[0].label, np.empty((0, 4)))
    return {
        "Validation PSNR, dB": [Curve(name, steps, shared, points, baseline) for name, points in psnr],
        "Training loss": [Curve(name, steps, Axis.around("", _settled(points)), points) for name, points in loss],
    }


def _settled(points: np.ndarray) -> list[float]:
    """The range of a curve without its first tenth, which would squash the rest."""
    later = points[len(points) // 10 :, 1:]
    return [later.min(), later.max()]


def _over_seeds(findings: Findings, entry: Entry, column: str) -> np.ndarray:
    values = defaultdict(list)
    for cell, progress in entry.runs:
        file = RunFolder(cell.folder).metrics
        if progress.set_aside or progress.result is None:
            continue
        with findings.noting_damage(file, retraining(cell.folder)):
            logged = read_column(file, column)
            if column == "val/psnr" and max(logged, default=0) < (progress.result.get("best_step") or 0):
                raise DataError("It ends before the run's best step")
            if file.exists() and b"\0" in file.read_bytes():  # The reader passes over such lines in silence.
                raise DataError("Part of it has been overwritten with zeros")
            for step, value in logged.items():
                if math.isfinite(value):
                    values[step].append(value)
    points = np.array([(step, min(each), sum(each) / len(each), max(each)) for step, each in sorted(values.items())])
    if len(points) <= _MAX_POINTS:
        return points
    return np.array([block.mean(0) for block in np.array_split(points, _MAX_POINTS)])
