"""What a launcher runs for one cell. A failure is reported and recorded, and does not stop the grid."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from dehaze_lightning.distributed.launcher import launch, node_number
from dehaze_lightning.distributed.processes import Failure, Interrupted
from dehaze_lightning.distributed.slots import Crew
from dehaze_lightning.errors import ConfigError
from dehaze_lightning.storage import write_text
from dehaze_lightning.terminal import say


def failure_file(study_folder: Path, cell_id: str) -> Path:
    return study_folder / "failures" / f"{cell_id}.txt"


def run_cell(config: Mapping[str, Any]) -> None:
    study = config["study"]
    if not study.get("crew"):
        _attempt(config, partial(launch, config))
        return
    crew = Crew(Path(study["crew"]))
    # The sweep hears of a signal itself. Raising it here would make joblib kill the other cells before they save.
    with suppress(Interrupted), crew.slot(study["slots"]) as slot:
        if not crew.is_dismissed():
            _attempt(config, partial(launch, config, slot=slot, slots=study["slots"], should_stop=crew.is_dismissed))


def _attempt(config: Mapping[str, Any], start: Callable[[], Failure | None]) -> None:
    title, leads = config["study"]["title"], node_number(config) == 0
    record = failure_file(Path(config["sweep_dir"]), config["study"]["cell"])
    if leads:
        record.unlink(missing_ok=True)
        say(f"Starting {title}")
    try:
        failure = start()
    except ConfigError as error:
        failure = Failure(f"Error: {error}")
    if failure and leads:
        say(f"FAILED {title}\n{failure.message}\nTraceback: {record}")
        with suppress(OSError):  # the disk may be why it failed
            write_text(record, f"{failure.message}\n\n{failure.traceback}")
