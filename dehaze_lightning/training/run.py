"""One run from start to end: take its folder, train or resume, score once, and write the results."""

from typing import Any

from dehaze_lightning.distributed.placement import check_devices
from dehaze_lightning.distributed.process_group import ALONE, ProcessGroup
from dehaze_lightning.terminal import say
from dehaze_lightning.training import record
from dehaze_lightning.training.earlier import changes_to, earlier_attempt
from dehaze_lightning.training.fitting import fit
from dehaze_lightning.training.initial_weights import start_from
from dehaze_lightning.training.loggers.guarded import GuardedLoggers, RunInfo
from dehaze_lightning.training.plan import RunPlan
from dehaze_lightning.training.recovery import SavedProgress, saved_progress
from dehaze_lightning.training.runtime import Runtime, choose_runtime
from dehaze_lightning.training.scoring import complete_scores, conclude
from dehaze_lightning.training.staleness.verdict import describe_changes


def execute(plan: RunPlan, group: ProcessGroup = ALONE) -> dict[str, Any]:
    """Bring the run to its end, from wherever it stands, and return its result."""
    settings = plan.settings
    check_devices(settings.trainer)
    # Studies that share a cell take turns at it, and the second finds it finished.
    with plan.folder.hold(wait=settings.study.cell is not None):
        earlier = earlier_attempt(plan)
        if earlier.get("status") == "finished":
            say(f"{plan.folder.path} has already finished.")
            group.share(None)
            if changes := changes_to(plan, earlier):
                say(f"{describe_changes(changes)} rerun=true trains it afresh.")
            return complete_scores(plan, earlier, network_changed="network" in changes)

        runtime = choose_runtime(settings, plan.network, earlier.get("runtime"), steps=plan.budget.steps)
        saved = saved_progress(plan)
        result = record.begin(plan, runtime, earlier)
        loggers = GuardedLoggers({}, RunInfo(plan.folder.path))
        try:
            group.share((runtime, saved))
            _run_first_stage(plan, saved, group)
            loggers = _loggers(plan, saved, result["wandb_id"])
            record.start_logging(plan, result, loggers)
            if saved.steps:
                say(f"Resuming after step {saved.steps}.")
            if not saved.is_complete:
                fit(plan, runtime, loggers, saved.steps, record.kept_in_checkpoints(result))
            return record.finish(plan, result, conclude(plan, runtime.device, loggers))
        except BaseException as error:
            record.stop(plan, result, error)
            raise
        finally:
            loggers.finish(failed=result["status"] not in ("finished", "pruned"))


def assist(plan: RunPlan, group: ProcessGroup) -> None:
    """Train as a rank other than the leader."""
    told: tuple[Runtime, SavedProgress] | None = group.share(None)
    if told is not None:
        runtime, saved = told
        _run_first_stage(plan, saved, group)
        if not saved.is_complete:
            fit(plan, runtime, _loggers(plan, saved, None), saved.steps, None)


def _run_first_stage(plan: RunPlan, saved: SavedProgress, group: ProcessGroup) -> None:
    if plan.first_stage is None or saved.has_checkpoint:
        return
    if group.leads:
        say(f"First stage: {plan.first_stage.settings.choices['model']}")
        execute(plan.first_stage, group)
    else:
        assist(plan.first_stage, group)
    group.share(None)  # The other ranks wait here until its weights are written.
    start_from(plan.network, plan.first_stage.folder.path)


def _loggers(plan: RunPlan, saved: SavedProgress, wandb_id: str | None) -> GuardedLoggers:
    settings = plan.settings
    run = RunInfo(plan.folder.path, settings.run_name(), wandb_id, settings.study.name, saved.steps)
    return GuardedLoggers(settings.logger, run)
