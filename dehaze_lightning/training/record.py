"""Writing a run's `result.json` as it begins, finishes or stops."""

import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import torch

from dehaze_lightning.config.specs import targets
from dehaze_lightning.errors import DehazeError, Diverged, Pruned
from dehaze_lightning.hardware import describe_hardware
from dehaze_lightning.inference.weights import read_checkpoint
from dehaze_lightning.networks.cost import count_parameters
from dehaze_lightning.storage import write_text
from dehaze_lightning.terminal import say
from dehaze_lightning.training.identity import versions
from dehaze_lightning.training.loggers.guarded import GuardedLoggers
from dehaze_lightning.training.plan import RunPlan
from dehaze_lightning.training.runtime import Runtime
from dehaze_lightning.training.staleness.behaviour import measure_behaviour
from dehaze_lightning.training.staleness.repositories import describe_code
from dehaze_lightning.training.summary import describe_start

# A resumed run keeps these from its first attempt.
FROM_FIRST_ATTEMPT = ("wandb_id", "started", "behaviour", "source_hash", "code", "mixed_code")


def begin(plan: RunPlan, runtime: Runtime, earlier: Mapping[str, Any]) -> dict[str, Any]:
    settings, pairs, folder = plan.settings, plan.pairs, plan.folder
    data = {"fingerprint": pairs.fingerprint(), "layout": pairs.layout, "tiles": pairs.tiles, "notes": pairs.notes}
    result = {
        "status": "running",
        "id": plan.id,
        "choices": settings.choices,
        "seed": settings.seed,
        "planned_steps": plan.budget.steps,
        "effective_batch_size": settings.data.batch_size * settings.trainer.accumulate_grad_batches,
        "parameters": count_parameters(plan.network),
        "loss": plan.objective.describe(),
        "split": pairs.split,
        "protocol": settings.protocol,
        "data": data | pairs.counts(),
        "runtime": asdict(runtime),
        "hardware": describe_hardware(torch.device(runtime.device)),
        "versions": versions(),
        "wandb_id": uuid.uuid4().hex[:12],
        "started": _now(),
        "identity": plan.identity,
    }
    result |= {key: earlier[key] for key in FROM_FIRST_ATTEMPT if key in earlier}
    diff = ""
    if not earlier:
        result["code"], diff = describe_code(list(targets(settings.model_dump(mode="json"))))
        result["behaviour"] = measure_behaviour(settings, pairs, lengths=(plan.budget.steps, plan.budget.epoch_steps))
    folder.write_result(result)  # It goes first, because it marks the folder as a run.
    folder.write_config(settings)
    folder.write_split(pairs)
    if diff:
        write_text(folder.code_diff, diff)
    say(describe_start(result, folder))
    return result


def kept_in_checkpoints(result: Mapping[str, Any]) -> dict[str, Any]:
    """What could not be worked out again if `result.json` were lost."""
    return {key: result[key] for key in ("id", "runtime", *FROM_FIRST_ATTEMPT) if key in result}


def start_logging(plan: RunPlan, result: dict[str, Any], loggers: GuardedLoggers) -> None:
    settings = plan.settings
    config = settings.columns() | {"split": plan.pairs.split, "run_id": plan.id, "runtime": result["runtime"]}
    loggers.start(config | {"settings": settings.model_dump(mode="json", exclude={"links"})})
    if loggers.wandb_id not in (None, result["wandb_id"]):
        result["wandb_id"] = loggers.wandb_id
        plan.folder.write_result(result)


def finish(plan: RunPlan, result: dict[str, Any], outcome: Mapping[str, Any]) -> dict[str, Any]:
    plan.folder.write_result(finished := {**result, **outcome, "status": "finished", "finished": _now()})
    result |= finished
    return result


def stop(plan: RunPlan, result: dict[str, Any], error: BaseException) -> None:
    """Record why the run stopped. The disk may be the reason, so this must not fail in turn."""
    is_failure, last = isinstance(error, Exception), plan.folder.last
    result["status"] = "pruned" if isinstance(error, Pruned) else "failed" if is_failure else "interrupted"
    with suppress(OSError, DehazeError):
        step = result["steps"] = read_checkpoint(last)["global_step"] if last.exists() else 0
        if is_failure:
            result["error"] = f"{type(error).__name__}: {error}"
        else:
            say(f"Stopped, with step {step} saved. Repeat the command to continue.")
        if isinstance(error, Diverged):
            error.add_note(f"{last} is the last good checkpoint, from step {step}. Try a lower recipe.lr.")
    with suppress(OSError):
        plan.folder.write_result(result)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
