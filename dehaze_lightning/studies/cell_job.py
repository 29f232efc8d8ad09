"""What a launcher runs for one cell. A failure is reported and recorded, and does not stop the grid."""

import json
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from dehaze_lightning.distributed.processes import Failure, Interrupted
from dehaze_lightning.distributed.slots import Slots
from dehaze_lightning.errors import ConfigError
from dehaze_lightning.storage import write_text
from dehaze_lightning.terminal import say


def failure_file(study_folder: Path, cell_id: str) -> Path:
    return study_folder / "failures" / f"{cell_id}.txt"


def hand_over(config: Mapping[str, Any], folder: Path) -> Path:
    """Write a cell's resolved settings where its job will find them, which may be on another machine."""
    write_text(path := folder / f"{uuid.uuid4().hex}.json", json.dumps(config))
    return path


def run_cell(told: Mapping[str, Any]) -> None:
    """`told` has the file that `hand_over` wrote, and for cells side by side, the slots that they share."""
    if not told.get("slots"):
        _attempt(Path(told["job"]))
        return
    slots = Slots(Path(told["slots_folder"]), told["slots"])
    # The sweep hears of a signal itself. Raising it here would make joblib kill the other cells before they save.
    with suppress(Interrupted), slots.take() as slot:
        if not slots.are_closed():
            _attempt(Path(told["job"]), slot=slot, slots=slots.size, should_stop=slots.are_closed)


def _attempt(job: Path, **sharing: Any) -> None:
    # submitit_local starts all of a grid's jobs at once. Those that are waiting for a slot must not hold torch.
    from dehaze_lightning.distributed.launcher import launch
    from dehaze_lightning.distributed.placement import node_number

    config = json.loads(job.read_bytes())
    title, leads = config["study"]["title"], node_number(config) == 0
    record = failure_file(Path(config["sweep_dir"]), config["study"]["cell"])
    if leads:
        record.unlink(missing_ok=True)
        say(f"Starting {title}")
    try:
        failure = launch(config, **sharing)
    except ConfigError as error:
        failure = Failure(f"Error: {error}")
    if isinstance(failure, Failure) and leads:
        say(f"FAILED {title}\n{failure.message}\nTraceback: {record}")
        with suppress(OSError):  # The disk may be why it failed.
            write_text(record, f"{failure.message}\n\n{failure.traceback}")
    if leads:  # An interrupted cell does not come this far, because a cluster may requeue its job.
        job.unlink(missing_ok=True)
