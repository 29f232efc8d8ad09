"""Finding out how far a run has got, and making the most of a folder in which something is damaged or missing."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dehaze_lightning.errors import Damaged, DehazeError, RunError
from dehaze_lightning.inference.weights import HEADER_KEY, read_checkpoint, read_weights
from dehaze_lightning.storage import write_bytes
from dehaze_lightning.terminal import say
from dehaze_lightning.training.callbacks.checkpoints import saved_state
from dehaze_lightning.training.plan import RunPlan


@dataclass(frozen=True)
class SavedProgress:
    has_checkpoint: bool
    steps: int
    is_complete: bool  # Training is over, and only the scoring is left.


def saved_progress(plan: RunPlan) -> SavedProgress:
    """Training is repeatable, so a lost checkpoint costs only the steps since the last one that is whole."""
    folder = plan.folder
    last, best = (_whole_or_set_aside(path) for path in (folder.last, folder.best))
    if last is None and best is not None:
        say(f"Going back to {folder.best}, from step {best['global_step']}.")
        write_bytes(folder.last, folder.best.read_bytes())
        last = best
    if last is None:
        return SavedProgress(False, 0, is_complete=not plan.budget.steps)
    step, state = last["global_step"], saved_state(last)
    has_stopped = state["stopped_early"] and last[HEADER_KEY].get("planned_steps") == plan.budget.steps
    is_complete = step == plan.budget.steps or has_stopped
    if best is None and (state["best"] is not None or is_complete):
        if plan.settings.continued_from:
            raise RunError(f"{folder.best} is lost. init_from={folder.last} starts a new run from the latest weights.")
        say(f"{folder.best} is lost, and only training from the start can find its weights again.")
        folder.last.replace(folder.last.with_suffix(".ckpt.kept"))
        return SavedProgress(False, 0, is_complete=False)
    return SavedProgress(True, step, is_complete)


def _whole_or_set_aside(path: Path) -> dict[str, Any] | None:
    try:
        return read_checkpoint(path) if path.exists() else None
    except Damaged as error:
        say(f"{error} It is kept as {path.name}.damaged.")
        path.replace(path.with_name(f"{path.name}.damaged"))
        return None


def can_be_scored(plan: RunPlan) -> bool:
    """Whether a finished run still has its chosen weights, in either of the two files that hold them."""
    return not plan.budget.steps or holds_weights(plan.folder.weights) or holds_weights(plan.folder.best)


def holds_weights(path: Path) -> bool:
    try:
        read_weights(path, recognise=False)
    except DehazeError:
        return False
    return True


def rebuilt_result(plan: RunPlan) -> dict[str, Any]:
    """What stands in for a damaged or missing `result.json`, if the checkpoints are this run's."""
    folder = plan.folder
    try:
        stored = read_checkpoint(folder.last)[HEADER_KEY].get("run", {}) if folder.last.exists() else {}
    except Damaged:
        stored = {}
    if stored.get("id", plan.id if folder.path.name.endswith(plan.id) else None) != plan.id:
        raise RunError(
            f"{folder.result} is damaged or missing, and nothing else shows that the folder holds this run. "
            "Add rerun=true to archive what it holds and train afresh, or choose another run_dir."
        )
    say(f"{folder.result} is damaged or missing. It is rebuilt from the checkpoints.")
    return stored | {"status": "interrupted", "id": plan.id, "identity": plan.identity}
