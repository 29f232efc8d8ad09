"""One run from start to end: check everything, train or resume, score once, and write the results."""

import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import numpy as np
import torch

from dehaze_lightning.components import build
from dehaze_lightning.data.module import PairDataModule, check_crop
from dehaze_lightning.data.pairs import FIT_CHECK, PairSet
from dehaze_lightning.errors import DehazeError
from dehaze_lightning.hardware import describe_hardware, pick_device
from dehaze_lightning.images.files import write_png
from dehaze_lightning.inference.dehazer import Dehazer
from dehaze_lightning.inference.evaluation import check_sizes, describe_scores, evaluate
from dehaze_lightning.inference.weights import checkpoint_weights, model_header, read_checkpoint, save_weights
from dehaze_lightning.losses.objective import Objective
from dehaze_lightning.metrics.protocols import find_protocol, mean_scores
from dehaze_lightning.networks.cost import count_parameters
from dehaze_lightning.source_code import source_hash
from dehaze_lightning.terminal import counted, listing, say
from dehaze_lightning.training.callbacks.checkpoints import Checkpoints
from dehaze_lightning.training.dashboards.base import GuardedDashboard, RunInfo, score_columns
from dehaze_lightning.training.fitting import fit
from dehaze_lightning.training.identity import run_id, run_identity, versions
from dehaze_lightning.training.module import DehazeModule, Diverged
from dehaze_lightning.training.run_folder import RunFolder, run_name
from dehaze_lightning.training.runtime import Runtime, choose_runtime
from dehaze_lightning.training.schedule import Schedule
from dehaze_lightning.training.settings import Settings

_PICTURED_PAIRS = 4


class Run:
    """Constructing a run checks its settings and data, and writes nothing to its folder."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.protocol = find_protocol(settings.protocol)
        pick_device(settings.trainer.accelerator)
        torch.manual_seed(settings.seed)
        self.network = build(settings.network_spec(), "model")
        self.objective = Objective.from_config(settings.loss)
        self.dashboard = GuardedDashboard(build(settings.logger, "logger"))
        self.pairs: PairSet = build(settings.data.source, "data")
        check_crop(self.pairs, settings.data.crop)
        check_sizes(self.pairs.scored)
        self.schedule = Schedule.plan(settings, len(self.pairs.train))
        self.identity = run_identity(settings, self.objective, self.pairs, self.schedule)
        self.folder = RunFolder.locate(settings, run_id(self.identity))

    def execute(self) -> dict[str, Any]:
        """Bring the run to its end, from wherever it stands, and return its result."""
        with self.folder.claim(self.identity, rerun=self.settings.rerun) as earlier:
            if earlier and earlier["source_hash"] != source_hash(self.network, self.objective):
                say("This run is stale: its network's or loss's code has changed. rerun=true trains it afresh.")
            if earlier and earlier["status"] == "finished":
                say(f"{self.folder.path} has already finished.")
                return earlier
            runtime = choose_runtime(self.settings, self.network, earlier and earlier["runtime"])
            result = self._begin(runtime, earlier or {})
            try:
                result |= self._train_and_score(runtime, result["wandb_id"])
            except BaseException as error:
                self._stop(result, error)
                raise
            else:
                self.folder.write_result(result)
            finally:
                self.dashboard.finish(failed=result["status"] != "finished")
            return result

    def _begin(self, runtime: Runtime, earlier: Mapping[str, Any]) -> dict[str, Any]:
        settings, pairs = self.settings, self.pairs
        result = {
            "status": "running",
            "id": run_id(self.identity),
            "choices": settings.choices,
            "seed": settings.seed,
            "planned_steps": self.schedule.steps,
            "effective_batch_size": settings.data.batch_size * settings.trainer.accumulate_grad_batches,
            "parameters": count_parameters(self.network),
            "loss": self.objective.describe(),
            "split": pairs.split,
            "protocol": self.protocol.name,
            "data": {
                "fingerprint": pairs.fingerprint(),
                "layout": pairs.layout,
                "tiles": pairs.tiles,
                **pairs.counts(),
                "notes": pairs.notes,
            },
            "runtime": asdict(runtime),
            "hardware": describe_hardware(torch.device(runtime.device)),
            "versions": versions(),
            "source_hash": earlier.get("source_hash", source_hash(self.network, self.objective)),
            "wandb_id": earlier.get("wandb_id", uuid.uuid4().hex[:12]),
            "started": earlier.get("started", _now()),
            "identity": self.identity,
        }
        self.folder.write_result(result)  # first, because it marks the folder as a run
        self.folder.write_config(settings)
        self.folder.write_split(pairs)
        sizes = ", ".join(f"{len(members):,} {part}" for part, members in pairs.parts.items())
        say(f"Run: {self.folder.path}\nData: {pairs.layout}; pairs: {sizes}")
        if pairs.notes:
            say(listing(pairs.notes))
        say(
            f"Model: {settings.choices['model']}, {result['parameters']:,} parameters; "
            f"{counted(self.schedule.steps, 'step')} on {runtime.device} in {runtime.precision}"
            + (", with activation checkpointing" if runtime.activation_checkpointing else "")
        )
        return result

    def _train_and_score(self, runtime: Runtime, dashboard_id: str) -> dict[str, Any]:
        settings, schedule = self.settings, self.schedule
        if done := self._saved_step():
            say(f"Resuming after step {done}.")
        config = settings.model_dump(mode="json") | {"runtime": asdict(runtime), "split": self.pairs.split}
        self.dashboard.start(RunInfo(self.folder.path, run_name(settings), dashboard_id, done, config))
        module = DehazeModule(
            self.network,
            self.objective,
            network_spec=settings.network_spec(),
            schedule=schedule,
            runtime=runtime,
            protocol=self.protocol,
            seed=settings.seed,
        )
        data = PairDataModule(
            self.pairs, settings.data, steps=schedule.steps, seed=settings.seed, workers=runtime.workers
        )
        seconds = fit(module, data, settings, self.folder, self.dashboard)
        scores = self._score_best(runtime)
        return {"status": "finished", "steps": schedule.steps, **scores, "seconds": seconds, "finished": _now()}

    def _score_best(self, runtime: Runtime) -> dict[str, Any]:
        best = read_checkpoint(self.folder.best)
        weights = checkpoint_weights(best)
        header = model_header(self.settings.network_spec(), run_id=run_id(self.identity), step=best["global_step"])
        save_weights(self.folder.weights, weights, header)
        self.network.load_state_dict(weights)
        dehazer = Dehazer(self.network, device=runtime.device)
        evaluation = evaluate(dehazer, self.pairs.scored, self.protocol, pictures=_PICTURED_PAIRS)
        evaluation.write_csv(self.folder.scores)
        write_png(self.folder.picture, np.vstack(evaluation.pictures))

        part, steps = FIT_CHECK if self.pairs.split == FIT_CHECK else "test", self.schedule.steps
        self.dashboard.log(steps, score_columns(part, mean_scores(evaluation.dehazed), mean_scores(evaluation.hazy)))
        self.dashboard.show(steps, f"{part}/before_after", evaluation.pictures)
        validation = best["callbacks"][Checkpoints.__name__]["best"]
        return {"best_step": best["global_step"], "val": validation, "test": None} | {part: evaluation.summary()}

    def _stop(self, result: dict[str, Any], error: BaseException) -> None:
        """Record why the run stopped. The disk may be the reason, so this must not fail in turn."""
        with suppress(OSError, DehazeError):
            step = self._saved_step()
            if isinstance(error, Exception):
                result |= {"status": "failed", "steps": step, "error": f"{type(error).__name__}: {error}"}
            else:
                result |= {"status": "interrupted", "steps": step}
                say(f"Stopped, with step {step} saved. Repeat the command to continue.")
            if isinstance(error, Diverged):
                error.add_note(
                    f"{self.folder.last} is the last good checkpoint, from step {step}. Try a lower recipe.lr."
                )
            self.folder.write_result(result)

    def _saved_step(self) -> int:
        return read_checkpoint(self.folder.last)["global_step"] if self.folder.last.exists() else 0


def describe_result(result: Mapping[str, Any], folder: RunFolder) -> str:
    if result["test"]:
        per_tile = ", per tile" if result["data"]["tiles"] else ""
        title, scores = f"Test scores ({result['split']} split{per_tile})", result["test"]
    else:
        title, scores = "Fit check, on the training pairs (not a test)", result[FIT_CHECK]
    return (
        f"{title}, with the weights of step {result['best_step']}:\n{describe_scores(scores)}\n"
        f"Picture: {folder.picture}\nWeights: {folder.weights}"
    )


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
