"""Finding the runs under a folder, and reading how each stands. It is quick, because it imports no torch."""

import csv
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open

from dehaze_lightning.errors import DehazeError
from dehaze_lightning.run_files import RunFiles
from dehaze_lightning.storage import read_document

_ARCHIVED = re.compile(r"\d{8}-\d{6}-\d{6}")


@dataclass(frozen=True)
class ListedRun:
    folder: str
    state: str
    id: str | None = None
    steps: int | None = None
    planned_steps: int | None = None
    val_psnr: float | None = None  # It is the best so far, if the run has not finished.
    test_psnr: float | None = None
    test_sets: dict[str, float | None] = field(default_factory=dict)  # The PSNR on each further test set.
    bytes: int = 0
    error: str | None = None


def list_runs(roots: Iterable[Path]) -> list[ListedRun]:
    """Each run is listed once, however many links or roots lead to it."""
    seen: set[str] = set()
    return [run for root in roots for run in _runs_under(root, seen)]


def _runs_under(root: Path, seen: set[str]) -> Iterator[ListedRun]:
    for top, folders, files in os.walk(root, followlinks=True):
        if (real := os.path.realpath(top)) in seen:
            folders.clear()
            continue
        seen.add(real)
        run = RunFiles(Path(top))
        if (run.result.name in files or run.config.name in files) and (found := _read(run)):
            yield replace(found, bytes=_size(top))
            # The user may have put another run inside this one, so only its own folders are passed over.
            own = (run.first_stage, run.checkpoints, run.samples, run.test_sets)
            folders[:] = set(folders) - {"archive", "wandb", *(path.name for path in own)}
        elif run.path.name == "archive":
            folders[:] = [name for name in folders if not _ARCHIVED.fullmatch(name)]
        folders.sort()


def _read(run: RunFiles) -> ListedRun | None:
    """Return nothing for a folder whose files are another program's."""
    try:
        if (result := read_document(run.result)) is not None and "identity" in result:
            return _describe(run, result)
        fault = f"{run.result} is missing, or is not a run's."
    except (DehazeError, OSError) as error:
        fault = str(error)
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError):
        fault = f"{run.result} is damaged."
    return ListedRun(str(run.path), "damaged", error=fault) if _has_our_other_files(run) else None


def _has_our_other_files(run: RunFiles) -> bool:
    with suppress(OSError), run.config.open("rb") as file:
        if file.read(15) == b"format_version:" and b"\nchoices:" in file.read(4096):
            return True
    return all(map(os.path.exists, (run.split, run.last)))


def _describe(run: RunFiles, result: Mapping[str, Any]) -> ListedRun:
    state, planned = result["status"], _count(result.get("planned_steps"))
    known = ListedRun(str(run.path), state, str(result["id"]), _count(result.get("steps")), planned)
    if state == "finished":
        fault = _fault_of_weights(run)
        return replace(
            known,
            state="damaged" if fault else "stopped early" if result["steps"] < result["planned_steps"] else state,
            val_psnr=_psnr(result.get("val")),
            test_psnr=_psnr(result.get("test")),  # A fit check, on the training pairs, is no test.
            test_sets={name: _psnr(scores) for name, scores in result.get("test_sets", {}).items()},
            error=fault,
        )
    if state not in ("running", "interrupted", "failed", "pruned"):
        raise ValueError(state)
    logged = _validation_by_step(run)
    if state == "running":  # A run that is killed outright cannot record it, but the system releases its lock.
        known = replace(known, state=_state_by_lock(run), steps=max(logged, default=0))
    scores = (psnr for step, psnr in logged.items() if psnr is not None and step <= (known.steps or 0))
    return replace(known, val_psnr=max(scores, default=None), error=str(result.get("error") or "") or None)


def _state_by_lock(run: RunFiles) -> str:
    lock = run.path / ".lock"
    try:
        if lock.exists():
            with FileLock(lock, timeout=0):
                pass
    except Timeout:
        return "running"
    except OSError:  # The lock of another user's run cannot be tried.
        return "running or killed"
    return "killed"


def _fault_of_weights(run: RunFiles) -> str | None:
    """Only the header and the length are checked, so that no large file is read."""
    try:
        with safe_open(run.weights, "numpy"):
            return None
    except (OSError, SafetensorError):
        return f"{run.weights} is damaged or missing. Repeat the run's command, which rebuilds it."


def _validation_by_step(run: RunFiles) -> dict[int, float | None]:
    """Every logged step, with its validation PSNR if it has one. The last line may be half written."""
    logged: dict[int, float | None] = {}
    with suppress(OSError, csv.Error), run.metrics.open(encoding="utf-8", errors="replace", newline="") as file:
        for row in csv.DictReader(line for line in file if line.endswith("\n")):
            with suppress(KeyError, TypeError, ValueError):
                logged[int(row["step"])] = _finite(row.get("val/psnr") or None)
    return logged


def _size(folder: str) -> int:
    """A running run's files come and go while they are counted. Links are not followed."""
    total = 0
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                is_folder = entry.is_dir(follow_symlinks=False)
                total += _size(entry.path) if is_folder else entry.stat(follow_symlinks=False).st_size
    return total


def _psnr(scores: Mapping[str, Any] | None) -> float | None:
    return _finite(scores["psnr"]) if scores else None


def _finite(value: Any) -> float | None:
    return float(value) if value is not None and math.isfinite(float(value)) else None


def _count(value: Any) -> int | None:
    return None if value is None else int(value)
