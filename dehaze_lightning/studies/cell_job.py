"""What a launcher runs for one cell. A failure is reported and recorded, and does not stop the grid."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from dehaze_lightning.errors import ConfigError, describe_error
from dehaze_lightning.processes import Failure, Interrupted
from dehaze_lightning.storage import write_text
from dehaze_lightning.studies.crew import Crew
from dehaze_lightning.terminal import say
from dehaze_lightning.training.launching import launch, node_number


def failure_file(study_folder: Path, cell_id: str) -> Path:
    return study_folder / "failures" / f"{cell_id}.txt"


def run_cell(config: Mapping[str, Any]) -> None:
    study = config["study"]
    record, leads = failure_file(Path(config["sweep_dir"]), study["cell"]), node_number(config) == 0
    crew = Crew(Path(study["crew"])) if study.get("crew") else None
    if crew and crew.is_dismissed():
        return
    if leads:
        record.unlink(missing_ok=True)
        say(f"Starting {study['title']}")
    try:
        failure = launch(config) if crew is None else _launch_beside_others(config, crew)
    except ConfigError as error:
        failure = Failure(describe_error(error))
    if failure and leads:
        say(f"FAILED {study['title']}\n{failure.message}\nTraceback: {record}")
        with suppress(OSError):  # the disk may be why it failed
            write_text(record, f"{failure.message}\n\n{failure.traceback}")


def _launch_beside_others(config: Mapping[str, Any], crew: Crew) -> Failure | None:
    slots = config["study"]["slots"]
    # The sweep hears of a signal itself. Raising it here would make joblib kill the other cells before they save.
    with suppress(Interrupted), crew.slot(slots) as slot:
        return launch(config, slot=slot, slots=slots, should_stop=crew.is_dismissed)
    return None
