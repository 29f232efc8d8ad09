"""`metrics.csv`: one row per logged step."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

from dehaze_lightning.storage import csv_text, write_text


class MetricsFile:
    def __init__(self, path: Path, columns: Sequence[str]) -> None:
        self.path, self.columns = path, ["step", *columns]

    def rewind(self, step: int) -> None:
        """Start the file, or drop the rows after `step`, which a resumed run will write again."""
        lines = self.path.read_text("utf-8").splitlines(keepends=True)[1:] if self.path.exists() else []
        kept = [line for line in lines if line.endswith("\n") and int(line.partition(",")[0]) <= step]
        write_text(self.path, csv_text([self.columns]) + "".join(kept))

    def append(self, step: int, values: Mapping[str, float]) -> None:
        with self.path.open("a", encoding="utf-8", newline="") as file:
            file.write(csv_text([[step, *(values.get(column, "") for column in self.columns[1:])]]))


def read_column(path: Path, column: str) -> dict[int, float]:
    """By step. The run may be writing its last line, or may not have started."""
    lines = path.read_text("utf-8").splitlines(keepends=True) if path.exists() else []
    rows = csv.DictReader(line for line in lines if line.endswith("\n"))
    return {int(row["step"]): float(row[column]) for row in rows if row.get(column)}
