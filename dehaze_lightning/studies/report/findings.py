"""What a report knows: rows of models, the test sets that they were scored on, and how they compare."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from csv import Error as CsvError
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dehaze_lightning.config.specs import Spec
from dehaze_lightning.errors import ConfigError, DehazeError
from dehaze_lightning.metrics.measures import MEASURES, Measure, measures_of
from dehaze_lightning.studies.progress import Progress
from dehaze_lightning.studies.statistics import Comparison, Estimate, estimate
from dehaze_lightning.studies.study import Cell

WITHIN_DB = 0.2  # By default, rows that surely differ by less than this are equivalent.
# What reading a cut, emptied or overwritten file can raise.
UNREADABLE = (DehazeError, OSError, ValueError, LookupError, TypeError, CsvError)
# The cure for a file that a finished run can make from its weights and its data.
REMAKING = "Delete it and repeat the command that trained it, which makes it again without training."

Run = tuple[Cell, Progress]


@dataclass(frozen=True)
class Scored:
    """One set of weights, scored on one test set."""

    seed: int
    summary: dict[str, Any]
    folder: Path  # It holds scores.csv and samples/.
    model: str  # a run folder, a weights file or a built-in name
    seen: int = 0  # the number of these test images that it was trained on


@dataclass
class Entry:
    """One row on one test set. Its comparisons are with the baseline, by measure."""

    runs: list[Run] = field(default_factory=list)
    scored: list[Scored] = field(default_factory=list)  # in the order of their seeds
    quoted: dict[str, float] = field(default_factory=dict)
    over_seeds: dict[str, Comparison] = field(default_factory=dict)
    over_images: dict[str, Comparison] = field(default_factory=dict)
    is_wild: bool = False  # Its PSNR varies much more from seed to seed than the other rows' does.

    @property
    def is_empty(self) -> bool:
        return not (self.runs or self.scored or self.quoted)

    @property
    def is_fixed(self) -> bool:
        """Whether no seed could change its score, as for a weights file or a method with nothing to train."""
        return not any(cell.trains for cell, _ in self.runs) and len(set(self.by_seed("psnr").values())) == 1

    @property
    def seen(self) -> int:
        return max((each.seen for each in self.scored), default=0)

    @property
    def is_stale(self) -> bool:
        return any(progress.stale for _, progress in self.runs)

    @property
    def deciding(self) -> tuple[Comparison, str] | None:
        """The comparison of PSNR that has a verdict, and what it is over. Seeds come before test images."""
        for found, basis in ((self.over_seeds.get("psnr"), "seeds"), (self.over_images.get("psnr"), "test images")):
            if found and found.verdict:
                return found, basis
        return None

    def by_seed(self, measure: str) -> dict[int, float]:
        return {each.seed: each.summary[measure] for each in self.scored if each.summary.get(measure) is not None}

    def pooled(self, measure: str) -> Estimate | None:
        values = [self.quoted[measure]] if measure in self.quoted else list(self.by_seed(measure).values())
        return estimate(values) if values else None


@dataclass
class Row:
    name: str
    levels: dict[str, str] = field(default_factory=dict)  # empty unless it is a configuration of a study
    runs: list[Run] = field(default_factory=list)
    entries: dict[str, Entry] = field(default_factory=dict)  # by test set
    network: Spec | None = None
    title: str | None = None  # a name that the user gave it
    source: str | None = None  # Only a quoted row has one, which may be empty.
    parameters: int | None = None
    macs: int | None = None
    latency_ms: float | None = None

    @property
    def label(self) -> str:
        return self.title or self.name


@dataclass
class DataSet:
    name: str
    split: str
    protocol: str
    fingerprint: str
    images: int | None = None
    hazy_input: dict[str, float] | None = None
    scenes: int | None = None
    notes: list[str] = field(default_factory=list)


@dataclass
class MainEffect:
    data: str
    factor: str
    level: str
    reference: str
    over_seeds: dict[str, Comparison] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return f"{self.factor}: {self.level} against {self.reference}"


@dataclass
class Findings:
    name: str
    factors: list[str]
    rows: list[Row]  # the baseline first
    data_sets: list[DataSet] = field(default_factory=list)
    stopping: tuple[float, int] | None = None
    within_db: float = WITHIN_DB
    measures: dict[str, Measure] = field(default_factory=lambda: dict(MEASURES))
    effects: list[MainEffect] = field(default_factory=list)
    family: int = 0  # the number of tests of PSNR over seeds
    looks: int = 1  # how often the stopping rule may have judged each of them
    latency_hardware: str = ""
    damage: dict[str, str] = field(default_factory=dict)  # what is wrong and its cure, by file

    @property
    def configurations(self) -> list[Row]:
        return [row for row in self.rows if row.levels]

    @property
    def is_factorial(self) -> bool:
        sizes = [len({row.levels[factor] for row in self.configurations}) for factor in self.factors]
        return len(sizes) > 1 and math.prod(sizes) == len(self.configurations)

    def add_row(self, row: Row) -> Row:
        row.entries = {data.name: Entry() for data in self.data_sets}
        self.rows.append(row)
        return row

    def add_data_set(self, data: DataSet) -> DataSet:
        """Sets that differ but have the same name are numbered."""
        name, taken = data.name, {each.name for each in self.data_sets}
        data.name = next(
            each for each in (name, *(f"{name} ({n + 2})" for n in range(len(taken)))) if each not in taken
        )
        self.data_sets.append(data)
        for row in self.rows:
            row.entries[data.name] = Entry()
        return data

    def add_scores(self, row: Row, data: DataSet, scored: Scored) -> None:
        row.entries[data.name].scored.append(scored)
        row.entries[data.name].scored.sort(key=lambda each: each.seed)
        data.images, data.hazy_input = scored.summary["count"], (data.hazy_input or {}) | scored.summary["hazy_input"]
        self.measures |= measures_of(scored.summary)

    def on(self, data: str) -> list[tuple[Row, Entry]]:
        return [(row, row.entries[data]) for row in self.rows if not row.entries[data].is_empty]

    def find_row(self, wanted: str) -> Row:
        """The row with this name, or else the first that has each KEY=VALUE of it."""
        named = [row for row in self.rows if wanted in (row.name, row.title)]
        having = [row for row in self.rows if set(wanted.split()) <= {f"{k}={v}" for k, v in row.levels.items()}]
        if not (named or having):
            raise ConfigError(f"No row has {wanted}. The rows are like: {self.rows[0].name}")
        return (named or having)[0]

    @contextmanager
    def noting_damage(self, file: Path, cure: str) -> Iterator[None]:
        """If the block cannot read `file`, the report goes on without it and says so."""
        try:
            yield
        except UNREADABLE as error:
            cause = str(error) if isinstance(error, DehazeError | OSError) else "It is damaged"
            self.damage[str(file)] = f"{cause.rstrip('.')}. {cure}"


def retraining(run: Path | str) -> str:
    """The cure for a file that only training makes."""
    return f"Restore it from a copy, or move {run} away and repeat the command that trained it."
