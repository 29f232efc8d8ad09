"""A multirun from start to end: check the grid, run what is left of it, and report."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import typer
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig

from dehaze_lightning.config.composing import literal
from dehaze_lightning.config.specs import targets
from dehaze_lightning.errors import RunError
from dehaze_lightning.storage import digest
from dehaze_lightning.studies.cell_job import failure_file
from dehaze_lightning.studies.labels import cell_labels
from dehaze_lightning.studies.launchers import Launcher
from dehaze_lightning.studies.planning import Grid, PlannedCell, plan
from dehaze_lightning.studies.report.publishing import publish_after_sweep
from dehaze_lightning.studies.study import Study
from dehaze_lightning.terminal import counted, listing, say
from dehaze_lightning.training.run_folder import RunFolder
from dehaze_lightning.training.runtime import check_devices


def sweep(master: DictConfig, arguments: Sequence[str], context: HydraContext, job: TaskFunction) -> None:
    grid = Grid.parse(arguments, master.study.models)
    planned = plan(grid, master, context.config_loader)
    first = planned[0].settings
    launcher = Launcher(master, context, job)
    if not launcher.is_remote:
        for entry in planned:
            check_devices(entry.settings.trainer)
    folder = _study_folder(planned)
    study = (Study.read(folder) or Study(folder, [])).joined(
        Study(folder, [entry.cell for entry in planned], list(grid.axes))
    )
    labels = cell_labels(study.cells, study.typed)
    progress = {entry.cell.id: study.progress(entry.cell) for entry in planned}
    again = [entry for entry in planned if first.rerun and progress[entry.cell.id].stale]
    pending = [entry for entry in planned if progress[entry.cell.id].status != "finished" or entry in again]

    if first.dry_run:
        for entry in planned:
            state, length = progress[entry.cell.id], counted(entry.steps, "step")
            typer.echo(f"{state.status + ', stale' * state.stale:<12} {labels[entry.cell.id]}  ({length})")
    say(
        f"Study {folder}: {counted(len(planned), 'cell')}, {len(pending)} to run, "
        f"with up to {sum(entry.steps for entry in pending):,} steps."
    )
    if stale := sum(state.stale for state in progress.values()) - len(again):
        say(f"The code of {counted(stale, 'cell')} has changed since; rerun=true trains such stale cells afresh.")
    if first.dry_run:
        return

    study.write()
    for entry in again:
        with RunFolder(entry.cell.folder).claim(entry.identity, rerun=True):
            pass
    jobs = [
        _overrides(entry, study, f"cell {number} of {len(pending)}: {labels[entry.cell.id]}")
        for number, entry in enumerate(pending, 1)
    ]
    if jobs:
        launcher.launch(jobs, folder, first.trainer)
    packages = {name.partition(".")[0] for entry in planned for name in targets(entry.cell.network)}
    publish_after_sweep(study, first, changed=bool(jobs), trust=sorted(packages))  # the user has just run them
    _summarise(study, planned, labels)


def _overrides(entry: PlannedCell, study: Study, title: str) -> list[str]:
    told: dict[str, object] = {"run_dir": entry.cell.folder, "sweep_dir": study.folder}
    told |= {"study.name": study.name, "study.cell": entry.cell.id, "study.title": title}
    # Stale runs are archived once, by the sweep. A requeued cell must not archive its own progress.
    return [*entry.overrides, "rerun=false", *(f"++{key}={literal(str(value))}" for key, value in told.items())]


def _study_folder(planned: Sequence[PlannedCell]) -> Path:
    """By default named for its cells, so that the same command finds it again."""
    settings = planned[0].settings
    if settings.sweep_dir is not None:
        return settings.sweep_dir.expanduser()
    cells = digest(" ".join(sorted(entry.cell.id for entry in planned)).encode())[:8]
    name = f"{settings.choices['experiment'] or 'grid'}-{settings.choices['data']}-{cells}"
    return settings.runs_dir.expanduser() / "studies" / name


def _summarise(study: Study, planned: Sequence[PlannedCell], labels: dict[str, str]) -> None:
    progress = {entry.cell.id: study.progress(entry.cell) for entry in planned}
    summary = ", ".join(
        f"{count} {status}" for status, count in Counter(each.status for each in progress.values()).items()
    )
    left = [
        f"{labels[cell]}: {each.status}" + (f" ({failure_file(study.folder, cell)})" if each.status == "failed" else "")
        for cell, each in progress.items()
        if each.status != "finished"
    ]
    if left:
        raise RunError(f"Of the grid's cells, {summary}. Repeat the command to try again.\n{listing(left, 30)}")
    say(f"Cells: {summary}.")
