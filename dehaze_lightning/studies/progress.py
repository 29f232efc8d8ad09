"""How far a cell has got, and whether it may be pooled with the other seeds of its row."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dehaze_lightning.data.pairs import PairSet
from dehaze_lightning.errors import DehazeError
from dehaze_lightning.training.run_folder import RunFolder
from dehaze_lightning.training.settings import Settings
from dehaze_lightning.training.staleness.verdict import changes_since, computed_the_same


@dataclass(frozen=True)
class Progress:
    status: str  # finished, failed, damaged, unfinished or new
    result: dict[str, Any] | None
    stale: bool = False
    error: str = ""
    set_aside: bool = False  # Other seeds of its row computed something else, so it is not pooled with them.


@dataclass
class Inspector:
    """Reads runs and judges whether they are stale, once for each version of a run's `result.json`."""

    trust: Sequence[str] = ()
    # The cells that the present command has planned. Their code is the user's own, and their data is at hand.
    planned: dict[str, tuple[Settings, PairSet]] = field(default_factory=dict)
    _seen: dict[object, Progress] = field(default_factory=dict)
    _readings: dict[str, Any] = field(default_factory=dict)

    def inspect(self, run_id: str, path: Path) -> Progress:
        folder = RunFolder(path)
        try:
            stamp = folder.result.stat()
        except OSError:
            return Progress("new", None)
        key = run_id, path, stamp.st_mtime_ns, stamp.st_size, stamp.st_ino, run_id in self.planned
        if key not in self._seen:
            try:
                self._seen[key] = self._read(run_id, folder)
            except (DehazeError, OSError) as error:
                self._seen[key] = Progress("damaged", None, error=str(error))
        return self._seen[key]

    def _read(self, run_id: str, folder: RunFolder) -> Progress:
        result = folder.read_result()
        if result is None or result["id"] != run_id:  # The folder has since been given to another run.
            return Progress("new", None)
        status = result["status"] if result["status"] in ("finished", "failed") else "unfinished"
        return Progress(status, result, bool(self._changes(run_id, result, folder)), result.get("error", ""))

    def _changes(self, run_id: str, result: dict[str, Any], folder: RunFolder) -> list[str]:
        if run_id in self.planned:
            settings, pairs = self.planned[run_id]
            return changes_since(result, folder, settings, pairs=pairs, memory=self._readings)
        try:
            settings = Settings.parse(folder.read_config())
        except DehazeError:  # Its scores can still be reported, and compared with those of the other seeds.
            return []
        return changes_since(result, folder, settings, trust=self.trust, memory=self._readings)


def among_seeds(own: Progress, seeds: Sequence[Progress]) -> Progress:
    """A row keeps the seeds that computed what its newest fresh one did, or if all are stale, its newest."""
    finished = [each for each in seeds if each.status == "finished"]
    if own.status != "finished" or own.result is None or not finished:
        return own
    newest = max(finished, key=lambda each: (not each.stale, (each.result or {})["started"]))
    same = newest is own or computed_the_same(own.result, newest.result or {})
    is_apart = own.stale != newest.stale or same is False or (same is None and own.stale)
    return replace(own, stale=True, set_aside=True) if is_apart else own
