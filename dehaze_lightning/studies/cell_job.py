"""What a launcher runs for one cell. A failure is reported and recorded, and does not stop the grid."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from dehaze_lightning.distributed.launcher import launch, node_number
from dehaze_lightning.distributed.processes import Failure, Interrupted
from dehaze_lightning.distributed.slots import Crew
from dehaze_lightning.errors import ConfigError
from dehaze_lightning.storage import digest, write_text
from dehaze_lightning.terminal import say


def failure_file(study_folder: Path, cell_id: str) -> Path:
    return study_folder / "failures" / f"{cell_id}.txt"


def hand_over(config: Mapping[str, Any], study_folder: Path) -> Path:
    """Write a cell's resolved settings where its job will find them, which may be on another machine."""
    text = json.dumps(config)
    write_text(path := study_folder / ".jobs" / f"{digest(text.encode())}.json", text)
    return path


def run_cell(told: Mapping[str, Any]) -> None:
    """`told` has the file that `hand_over` wrote, and for cells side by side, the slots that they share."""
    config = json.loads(Path(told["job"]).read_bytes())
    if not told.get("crew"):
        _attempt(config, partial(launch, config))
        return
    crew = Crew(Path(told["crew"]))
    # The sweep hears of a signal itself. Raising it here would make joblib kill the other cells before they save.
    with suppress(Interrupted), crew.slot(told["slots"]) as slot:
        if not crew.is_dismissed():
            _attempt(config, partial(launch, config, slot=slot, slots=told["slots"], should_stop=crew.is_dismissed))


def _attempt(config: Mapping[str, Any], start: Callable[[], object]) -> None:
    title, leads = config["study"]["title"], node_number(config) == 0
    record = failure_file(Path(config["sweep_dir"]), config["study"]["cell"])
    if leads:
        record.unlink(missing_ok=True)
        say(f"Starting {title}")
    try:
        failure = start()
    except ConfigError as error:
        failure = Failure(f"Error: {error}")
    if isinstance(failure, Failure) and leads:
        say(f"FAILED {title}\n{failure.message}\nTraceback: {record}")
        with suppress(OSError):  # the disk may be why it failed
            write_text(record, f"{failure.message}\n\n{failure.traceback}")
