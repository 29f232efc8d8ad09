"""`metrics.csv`, with one row for each logged step.

Lightning's CSVLogger starts a new file when a run resumes, and splits one step's values over several rows.
"""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only

from dehaze_lightning.storage import csv_text, write_text


class MetricsFile(Logger):
    def __init__(self, path: Path, columns: Sequence[str]) -> None:
        """The first column is `step`. Anything else that is logged gets a column after `columns`."""
        super().__init__()
        self.path, self.columns = path, list(columns)
        self._row: dict[str, Any] = {"step": -1}
        self._row_starts_at = 0

    @property
    def name(self) -> str:
        return ""

    @property
    def version(self) -> str:
        return ""

    @property
    def save_dir(self) -> str:
        return str(self.path.parent)

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """The run's `config.yaml` has them."""

    def rewind(self, step: int) -> None:
        """Start the file, or drop the rows after `step`, which a resumed run will write again."""
        self._rewrite([row for row in _read_rows(self.path) if row["step"] <= step])

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        """Values for a step that has passed join the last row, so that the file is only written at its end."""
        if not metrics.keys() <= set(self.columns):
            self._rewrite(_read_rows(self.path), more_columns=metrics)
        if (step := max(step or 0, 0)) > self._row["step"]:
            self._row, self._row_starts_at = {"step": step}, self.path.stat().st_size
        self._row = {**self._row, **metrics, "step": self._row["step"]}
        with self.path.open("r+b") as file:
            file.seek(self._row_starts_at)
            file.write(self._line(self._row).encode())
            file.truncate()

    def _rewrite(self, rows: Sequence[dict[str, Any]], more_columns: Iterable[str] = ()) -> None:
        filled = (name for row in rows for name in row)
        self.columns = list(dict.fromkeys([*self.columns, *filled, *more_columns]))
        lines = [csv_text([self.columns]), *map(self._line, rows)]
        write_text(self.path, "".join(lines))
        if rows:
            self._row, self._row_starts_at = rows[-1], len("".join(lines[:-1]).encode())

    def _line(self, row: Mapping[str, Any]) -> str:
        return csv_text([[_written(row.get(column, ""), column) for column in self.columns]])


def _written(value: Any, column: str) -> Any:
    return int(value) if column == "epoch" and isinstance(value, float) and value.is_integer() else value


def _read_rows(path: Path) -> list[dict[str, Any]]:
    """The run may be writing its last line, or may not have started. A damaged line is passed over."""
    text = path.read_text("utf-8", "replace") if path.exists() else ""
    rows = []
    for row in csv.DictReader(line for line in text.splitlines(keepends=True) if line[-1] == "\n" and "\0" not in line):
        try:
            rows.append({name: float(value) for name, value in row.items() if value} | {"step": int(row["step"])})
        except (KeyError, TypeError, ValueError):
            continue
    return rows


def read_column(path: Path, column: str) -> dict[int, float]:
    """One column's values, by step."""
    return {row["step"]: row[column] for row in _read_rows(path) if column in row}
