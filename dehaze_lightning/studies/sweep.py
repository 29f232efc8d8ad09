"""A multirun from start to end: check the grid, run what is left of it, and report."""

import tempfile
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch
import typer
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, open_dict, read_write

from dehaze_lightning.components import targets
from dehaze_lightning.configs import literal
from dehaze_lightning.errors import RunError
from dehaze_lightning.hardware import pick_device, usable_cores
from dehaze_lightning.processes import Interrupted, noting_signals
from dehaze_lightning.storage import digest
from dehaze_lightning.studies.cell_job import failure_file
from dehaze_lightning.studies.crew import Crew
from dehaze_lightning.studies.labels import cell_labels
from dehaze_lightning.studies.planning import Grid, PlannedCell, plan
from dehaze_lightning.studies.report.publishing import publish_after_sweep
from dehaze_lightning.studies.study import Study
from dehaze_lightning.terminal import counted, listing, say
from dehaze_lightning.training.run_folder import RunFolder
from dehaze_lightning.training.runtime import check_devices
from dehaze_lightning.training.settings import Settings


def sweep(master: DictConfig, arguments: Sequence[str], context: HydraContext, job: TaskFunction) -> None:
    grid = Grid.parse(arguments, master.study.models)
    planned = plan(grid, master, context.config_loader)
    first = planned[0].settings
    launcher = str(master.hydra.runtime.choices["hydra/launcher"])
    if launcher != "submitit_slurm":  # whose cells run on other machines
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
            state = progress[entry.cell.id]
            typer.echo(f"{state.status + ', stale' * state.stale:<12} {labels[entry.cell.id]}  ({entry.steps:,} steps)")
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
        [
            *entry.overrides,
            *("rerun=false", f"run_dir={literal(str(entry.cell.folder))}", f"sweep_dir={literal(str(folder))}"),
            *(f"++study.name={literal(study.name)}", f"++study.cell={literal(entry.cell.id)}"),
            f"++study.title={literal(f'cell {number} of {len(pending)}: {labels[entry.cell.id]}')}",
        ]
        for number, entry in enumerate(pending, 1)
    ]
    if jobs:
        _launch(jobs, launcher, folder, first, master, context, job)
    packages = {name.partition(".")[0] for entry in planned for name in targets(entry.cell.network)}
    publish_after_sweep(study, first, changed=bool(jobs), trust=sorted(packages))  # the user has just run them
    _summarise(study, planned, labels)


def _study_folder(planned: Sequence[PlannedCell]) -> Path:
    """By default named for its cells, so that the same command finds it again."""
    settings = planned[0].settings
    if settings.sweep_dir is not None:
        return settings.sweep_dir.expanduser()
    cells = digest(" ".join(sorted(entry.cell.id for entry in planned)).encode())[:8]
    name = f"{settings.choices['experiment'] or 'grid'}-{settings.choices['data']}-{cells}"
    return settings.runs_dir.expanduser() / "studies" / name


def _launch(
    jobs: list[list[str]],
    name: str,
    folder: Path,
    settings: Settings,
    master: DictConfig,
    context: HydraContext,
    job: TaskFunction,
) -> None:
    trainer, options = settings.trainer, master.hydra.launcher
    with read_write(master.hydra), open_dict(master):
        master.sweep_dir = str(folder).replace("${", r"\${")
        if name == "joblib":
            # Each cell is a process of its own, and batching would hold cells back behind a slow one.
            options.batch_size, options.n_jobs = 1, min(len(jobs), _side_by_side(options.n_jobs, settings))
        elif name.startswith("submitit"):
            options.nodes, options.tasks_per_node = trainer.num_nodes, 1  # a task starts its node's ranks
            if name == "submitit_slurm" and options.max_num_timeout == 0:
                options.max_num_timeout = 100  # a cell that reaches the time limit resumes, like one that is pre-empted
    launcher = Plugins.instance().instantiate_launcher(context, job, master)
    try:
        if name == "joblib":
            with _crew() as crew:
                extras = [f"++study.crew={literal(str(crew.folder))}", f"++study.slots={options.n_jobs}"]
                returns = launcher.launch([[*overrides, *extras] for overrides in jobs], 0)
        else:
            if name.startswith("submitit"):
                say(f"Submitting {counted(len(jobs), 'job')}; their logs go to {folder / '.submitit'}.")
            returns = launcher.launch(jobs, 0)
        for returned in returns:
            returned.return_value  # noqa: B018 (raises what the job raised)
    except Exception as error:  # the cells' own folders say how far each got
        say(f"The launcher failed: {type(error).__name__}: {error}")


def _side_by_side(asked: int, settings: Settings) -> int:
    on_gpu = pick_device(settings.trainer.accelerator).type == "cuda"
    return (
        asked
        if asked > 0
        else max(1, (torch.cuda.device_count() if on_gpu else usable_cores()) // settings.trainer.devices)
    )


@contextmanager
def _crew() -> Iterator[Crew]:
    """On a signal, dismisses the cells and waits for them to save."""
    with tempfile.TemporaryDirectory() as scratch, noting_signals() as signals:
        crew, over = Crew(Path(scratch)), threading.Event()

        def hold() -> None:
            while not (signals or over.wait(0.1)):
                pass
            crew.wanted.release()

        crew.wanted.acquire()
        watcher = threading.Thread(target=hold, daemon=True)
        watcher.start()
        try:
            yield crew
        finally:
            over.set()
            watcher.join()
            if signals:
                raise Interrupted(128 + signals[0])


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
