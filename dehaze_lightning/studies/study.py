"""A study: the cells of one or more grids, as `study.json` lists them, and how far each has got."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

from dehaze_lightning.config.specs import Spec, flatten
from dehaze_lightning.errors import RunError
from dehaze_lightning.source_code import is_stale
from dehaze_lightning.storage import FORMAT_VERSION, read_document, write_json
from dehaze_lightning.studies.cell_job import failure_file
from dehaze_lightning.training.run_folder import RunFolder
from dehaze_lightning.training.settings import Settings

STUDY_NAME = "study.json"
_GROUPS = ("model", "attention", "conv", "loss", "recipe")
_DATA_IDENTITY = ("data.fingerprint", "data.split", "protocol")
_LENGTHS = ("max_steps", "max_epochs", "val_every_steps")


@dataclass(frozen=True)
class Cell:
    id: str
    folder: Path
    seed: int
    settings: dict[str, Any]  # all that makes its configuration, by dotted key: the same for every seed and data set
    data: dict[str, Any]  # all that describes its data
    network: Spec
    trains: bool = True
    first_stage: str | None = None

    @classmethod
    def describe(cls, cell_id: str, folder: Path, settings: Settings, identity: Mapping[str, Any]) -> Self:
        configuration = {group: settings.choices[group] for group in _GROUPS}
        configuration |= {key: value for key, value in identity.items() if key not in ("seed", *_DATA_IDENTITY)}
        # As asked for and not as worked out, because an epoch has a different length on each data set.
        configuration |= {f"trainer.{key}": getattr(settings.trainer, key) for key in _LENGTHS}
        source = {key: value for key, value in settings.data.source.items() if key != "_target_"}
        data = {
            "data": settings.choices["data"],
            **flatten(source, "data."),
            **{key: identity[key] for key in _DATA_IDENTITY},
        }
        first = settings.of_first_stage(folder)
        stages = identity["trainer.max_steps"] > 0, first.choices["model"] if first else None
        return cls(cell_id, folder, settings.seed, configuration, data, settings.network_spec(), *stages)

    @property
    def data_key(self) -> tuple[str, ...]:
        """Cells that differ in this are never compared."""
        return tuple(self.data[key] for key in _DATA_IDENTITY)


@dataclass(frozen=True)
class Progress:
    status: str  # finished, failed, unfinished or new
    result: dict[str, Any] | None
    stale: bool = False
    error: str = ""
    set_aside: bool = False  # Other seeds of its row computed something else, so it is not pooled with them.


@dataclass(frozen=True)
class Study:
    folder: Path
    cells: Sequence[Cell]
    typed: Sequence[str] = ()  # the keys that its commands set
    stopping: tuple[float, int] | None = None  # resolve_db and max_seeds, if seeds were added until rows were decided

    @property
    def name(self) -> str:
        return self.folder.resolve().name

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        if (stored := read_document(folder / STUDY_NAME)) is None:
            return None
        cells = [Cell(**cell | {"folder": _locate(folder, cell["folder"])}) for cell in stored["cells"]]
        return cls(folder, cells, stored["typed"], tuple(stored.get("stopping") or ()) or None)

    @classmethod
    def open(cls, folders: Sequence[Path]) -> Self:
        """The cells of these studies, run folders and folders of runs together."""
        study = cls(folders[0], [])
        for folder in folders:
            found = cls.read(folder) or cls(folder, _plain_runs(folder))
            if not found.cells:
                raise RunError(f"{folder} holds no study and no runs.")
            study = study.joined(found)
        return study

    def joined(self, other: "Study") -> Self:
        """A run that is in both keeps its place, and takes the labels and the folder that `other` gives it."""
        cells = {cell.id: cell for cell in (*self.cells, *other.cells)}
        typed = list(dict.fromkeys((*self.typed, *other.typed)))
        return replace(self, cells=list(cells.values()), typed=typed, stopping=other.stopping or self.stopping)

    def write(self) -> None:
        """Runs are listed by relative paths, so that a study can move together with them."""
        self.folder.mkdir(parents=True, exist_ok=True)
        base = self.folder.resolve()
        cells = [
            asdict(cell) | {"folder": Path(os.path.relpath(cell.folder.resolve(), base)).as_posix()}
            for cell in self.cells
        ]
        described = {"typed": self.typed, "stopping": self.stopping, "cells": cells}
        write_json(self.folder / STUDY_NAME, {"format_version": FORMAT_VERSION, **described})

    def progress(self, cell: Cell) -> Progress:
        result = RunFolder(cell.folder).read_result()
        if result is not None and result["id"] != cell.id:  # the folder has since been given to another run
            result = None
        stale = result is not None and is_stale(result["source_hash"])
        if result is not None and result["status"] == "finished":
            return Progress("finished", result, stale)
        if (failure := failure_file(self.folder, cell.id)).exists():
            return Progress("failed", result, stale, failure.read_text("utf-8").partition("\n")[0])
        if result is None:
            return Progress("new", None)
        return Progress(
            "failed" if result["status"] == "failed" else "unfinished", result, stale, result.get("error", "")
        )


def _locate(study_folder: Path, relative: str) -> Path:
    return Path(os.path.relpath((study_folder / relative).resolve()))


def _plain_runs(folder: Path) -> list[Cell]:
    cells = []
    for path in (folder, *sorted(folder.glob("*/"))):
        run = RunFolder(path)
        if (result := run.read_result()) is not None and run.config.exists():
            cells.append(
                (
                    result["started"],
                    Cell.describe(result["id"], path, Settings.parse(run.read_config()), result["identity"]),
                )
            )
    return [cell for _, cell in sorted(cells, key=lambda entry: entry[0])]
