"""Running planned cells into a study. Grids and searches both do it, round after round."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from dehaze_lightning.config.specs import foreign_packages
from dehaze_lightning.distributed.placement import check_devices
from dehaze_lightning.errors import Damaged
from dehaze_lightning.studies.labels import cell_labels
from dehaze_lightning.studies.launchers import Launcher
from dehaze_lightning.studies.planning import PlannedCell
from dehaze_lightning.studies.study import STUDY_NAME, Study
from dehaze_lightning.terminal import say
from dehaze_lightning.training.run_folder import RunFolder


class Campaign:
    def __init__(self, folder: Path, launcher: Launcher, typed: Sequence[str]) -> None:
        try:
            stored = Study.read(folder)
        except Damaged:
            say(f"{folder / STUDY_NAME} is damaged. It is written again, with this command's cells.")
            stored = None
        self.study = (stored or Study(folder, [])).joined(Study(folder, [], typed))
        self.launcher, self.has_run = launcher, False

    def add(self, planned: Sequence[PlannedCell]) -> None:
        for entry in planned if not self.launcher.is_remote else ():
            check_devices(entry.settings.trainer)
        self.study = self.study.joined(Study(self.study.folder, [entry.cell for entry in planned]))
        inspector = self.study.inspector
        inspector.planned |= {entry.cell.id: (entry.settings, entry.pairs) for entry in planned}
        # The user's own command names these packages, so the study's other cells may use them too.
        named = foreign_packages([entry.settings.model_dump(mode="json") for entry in planned])
        inspector.trust = sorted({*inspector.trust, *named})

    def stop_when_decided(self, resolve_db: float, max_seeds: int) -> None:
        self.study = replace(self.study, stopping=(resolve_db, max_seeds))

    def labels(self) -> dict[str, str]:
        return cell_labels(self.study.cells, self.study.typed)

    def to_redo(self, planned: Sequence[PlannedCell]) -> list[PlannedCell]:
        """With `rerun=true`, the cells whose runs are archived and trained afresh."""
        states = [(entry, self.study.progress(entry.cell)) for entry in planned if entry.settings.rerun]
        return [entry for entry, state in states if state.stale or state.status == "damaged"]

    def pending(self, planned: Sequence[PlannedCell]) -> list[PlannedCell]:
        again = {entry.cell.id for entry in self.to_redo(planned)}
        return [
            entry
            for entry in planned
            if entry.cell.id in again or entry.needs_scoring or self.study.progress(entry.cell).status != "finished"
        ]

    def run(self, planned: Sequence[PlannedCell], prune_below: Mapping[str, Mapping[int, float]] | None = None) -> None:
        """Bring these cells to their end. `prune_below` gives a search's thresholds, by cell."""
        study, pending, labels = self.study, self.pending(planned), self.labels()
        study.write()
        for entry in self.to_redo(planned):
            with (folder := RunFolder(entry.cell.folder)).hold():
                folder.archive()
        configs = []
        for number, entry in enumerate(pending, 1):
            cell = entry.cell
            told = {"name": study.name, "cell": cell.id, "title": f"cell {number} of {len(pending)}: {labels[cell.id]}"}
            own = entry.config["study"] | told
            if prune_below is not None:
                own |= {"is_trial": True, "prune_below": prune_below[cell.id]}
            # Stale runs have been archived just now. A cell that is requeued must not archive its own progress.
            places = {"run_dir": str(cell.folder), "sweep_dir": str(study.folder), "rerun": False}
            configs.append(entry.config | places | {"study": own})
        if configs:
            self.has_run = True
            self.launcher.launch(configs, study.folder, pending[0].settings.trainer)
