"""Deciding what to do with whatever a run's folder already holds."""

import shutil
from typing import Any

from dehaze_lightning.errors import Damaged, RunError
from dehaze_lightning.storage import remove_partial_files, write_bytes
from dehaze_lightning.terminal import listing, say
from dehaze_lightning.training.identity import differences
from dehaze_lightning.training.plan import RunPlan
from dehaze_lightning.training.record import FROM_FIRST_ATTEMPT
from dehaze_lightning.training.recovery import can_be_scored, rebuilt_result
from dehaze_lightning.training.run_folder import RunFolder
from dehaze_lightning.training.staleness.verdict import changes_since, describe_changes

_LENGTH = ("trainer.max_steps", "trainer.val_every_steps", "continued_from")


def earlier_attempt(plan: RunPlan) -> dict[str, Any]:
    """The result so far of this same run, or an empty one if it starts afresh. Call it while holding the folder."""
    settings, folder = plan.settings, plan.folder
    if settings.continued_from and settings.rerun:
        raise RunError(f"{folder.path} continues another run, so it cannot start afresh. Use repeat= instead.")
    try:
        earlier = folder.read_result()
    except Damaged:
        earlier = {} if settings.rerun else rebuilt_result(plan)
    if earlier is None and (foreign := folder.own_files()):
        if not folder.last.exists():
            raise RunError(f"{folder.path} is not a run, but holds {foreign[0].name}. Choose another run_dir.")
        earlier = {} if settings.rerun else rebuilt_result(plan)
    remove_partial_files(folder.path)
    if earlier is not None and settings.rerun:
        folder.archive()
        earlier = None
    if settings.continued_from and (earlier is None or earlier["id"] == settings.continued_from):
        earlier = _extend(plan)
    if earlier is None:
        if other := folder.unfinished_on_other_data(plan.identity):
            say(f"Starting afresh: {other} is unfinished and has these settings, but its images were different.")
        return {}
    if changes := differences(earlier["identity"], plan.identity):
        raise RunError(
            f"{folder.path} holds a run with other settings or data. Choose another run_dir, "
            f"or add rerun=true to archive that run.\n{listing(changes)}"
        )
    if earlier["status"] == "finished" and not can_be_scored(plan):
        say(f"{folder.weights} and {folder.best.name} are both lost, so the run is brought to its end again.")
        earlier["status"] = "interrupted"
    return earlier if earlier["status"] == "finished" else _unless_stale(plan, earlier)


def changes_to(plan: RunPlan, earlier: dict[str, Any]) -> list[str]:
    """The parts of the run that compute something else now."""
    return changes_since(earlier, plan.folder, plan.settings, pairs=plan.pairs)


def _unless_stale(plan: RunPlan, earlier: dict[str, Any]) -> dict[str, Any]:
    if not (changes := changes_to(plan, earlier)):
        return earlier
    if earlier.get("steps") == 0 and plan.first_stage is None:  # It has learned nothing that could be lost.
        plan.folder.archive()
        return {}
    if not (plan.settings.resume_stale or earlier.get("mixed_code")):
        raise RunError(
            f"{describe_changes(changes)} Its remaining steps would not match its first. Undo the change, or add "
            "rerun=true to start afresh, or resume_stale=true to continue all the same."
        )
    say(f"{describe_changes(changes)} It is continued, and stays stale.")
    return earlier | {"mixed_code": True}


def _extend(plan: RunPlan) -> dict[str, Any]:
    """Begin a longer run from the checkpoints of a finished one, which is kept as it was."""
    folder, source = plan.folder, RunFolder((plan.settings.resume or plan.folder.path).expanduser())
    shorter = source.read_result() or {}
    if shorter.get("id") != plan.settings.continued_from:
        raise RunError(f"{source.path} does not hold run {plan.settings.continued_from}, which this one continues.")
    changes = [line for line in differences(shorter["identity"], plan.identity) if not line.startswith(_LENGTH)]
    if changes:
        raise RunError(f"Only the length of {source.path} can be changed. Or use init_from.\n{listing(changes)}")
    if not source.last.exists():
        raise RunError(f"{source.last} is missing, so the run cannot be continued. init_from starts from its weights.")
    if plan.budget.steps <= shorter["steps"]:
        raise RunError(f"{source.path} has already taken {shorter['steps']:,} steps. It can only be made longer.")
    longer = {key: shorter[key] for key in ("runtime", *FROM_FIRST_ATTEMPT) if key in shorter and key != "wandb_id"}
    longer |= {"status": "interrupted", "id": plan.id, "identity": plan.identity, "steps": shorter["steps"]}
    longer = _unless_stale(plan, longer)

    in_place = source.path.resolve() == folder.path.resolve()
    say(f"Continuing {source.path} to step {plan.budget.steps:,}, as run {plan.id}.")
    if in_place:
        folder.archive(keep=True)
        folder.write_config(plan.settings)
        folder.write_result(longer)
        for path in folder.conclusions():
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        return longer
    # Until the copies are whole, the folder says that it holds the shorter run, so an interruption repeats this.
    folder.write_result(shorter | {"status": "interrupted"})
    for name in ("metrics", "code_diff", "best", "last"):
        if (path := getattr(source, name)).exists():
            write_bytes(getattr(folder, name), path.read_bytes())
    folder.write_result(longer)
    return longer
