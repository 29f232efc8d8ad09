"""One run from start to end: check everything, train or resume, score once, and write the results."""

import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import torch

from dehaze_lightning.components import Spec, build
from dehaze_lightning.data.module import PairDataModule, check_crop
from dehaze_lightning.data.pairs import FIT_CHECK, PairSet
from dehaze_lightning.errors import DehazeError
from dehaze_lightning.hardware import describe_hardware
from dehaze_lightning.images.files import write_png
from dehaze_lightning.images.sheets import comparison_sheet
from dehaze_lightning.inference.dehazer import Dehazer
from dehaze_lightning.inference.evaluation import check_sizes, evaluate
from dehaze_lightning.inference.weights import checkpoint_weights, model_header, read_checkpoint, save_weights
from dehaze_lightning.losses.objective import Objective
from dehaze_lightning.metrics.protocols import find_protocol, mean_scores
from dehaze_lightning.networks.cost import count_parameters
from dehaze_lightning.source_code import is_stale, source_hashes
from dehaze_lightning.terminal import say
from dehaze_lightning.training.callbacks.checkpoints import Checkpoints
from dehaze_lightning.training.dashboards.base import Dashboard, GuardedDashboard, RunInfo, score_columns
from dehaze_lightning.training.fitting import fit
from dehaze_lightning.training.identity import run_id, run_identity, versions
from dehaze_lightning.training.initial_weights import load_initial_weights
from dehaze_lightning.training.module import DehazeModule, Diverged
from dehaze_lightning.training.run_folder import RunFolder
from dehaze_lightning.training.runtime import Runtime, check_devices, choose_runtime
from dehaze_lightning.training.schedule import Schedule
from dehaze_lightning.training.settings import Settings
from dehaze_lightning.training.summary import describe_start
from dehaze_lightning.training.team import Team

_PICTURED_PAIRS = 4
_ALONE = Team()


class Run:
    """Constructing a run checks its settings and data, and writes nothing to its folder."""

    def __init__(self, settings: Settings, build_data: Callable[[Spec, str], PairSet] = build) -> None:
        self.settings = settings
        self.protocol = find_protocol(settings.protocol)
        settings.check_parts()
        torch.manual_seed(settings.seed)
        self.network = build(settings.network_spec(), "model")
        initial_weights = load_initial_weights(self.network, settings)
        self.objective = Objective.from_config(settings.loss)
        self.dashboard = GuardedDashboard(build(settings.logger, "logger"))
        self.pairs = build_data(settings.data.source, "data")
        check_crop(self.pairs, settings.data.crop)
        check_sizes(self.pairs.scored)
        self.schedule = Schedule.plan(settings, len(self.pairs.train))
        self.identity = run_identity(settings, self.objective, self.pairs, self.schedule, initial_weights)
        self.id = run_id(self.identity)
        self.folder = RunFolder.locate(settings, self.id)

    def execute(self, team: Team = _ALONE) -> dict[str, Any]:
        """Bring the run to its end, from wherever it stands, and return its result."""
        settings = self.settings
        check_devices(settings.trainer)
        # Studies that share a cell take turns at it, and the second finds it finished.
        with self.folder.claim(self.identity, rerun=settings.rerun, wait=settings.study.cell is not None) as earlier:
            if earlier and is_stale(earlier["source_hash"]):
                say("This run is stale: its network's or loss's code has changed. rerun=true trains it afresh.")
            if earlier and earlier["status"] == "finished":
                say(f"{self.folder.path} has already finished.")
                team.share(None)
                return earlier
            runtime = choose_runtime(settings, self.network, earlier and earlier["runtime"])
            result = self._begin(runtime, earlier or {})
            try:
                team.share(runtime)
                self._start_dashboard(runtime, result["wandb_id"])
                seconds = self._fit(runtime, self.dashboard, team)
                scores = self._score_best(runtime)
                result |= {"status": "finished", "steps": self.schedule.steps, "seconds": seconds, "finished": _now()}
                self.folder.write_result(result | scores)
            except BaseException as error:
                self._stop(result, error)
                raise
            finally:
                self.dashboard.finish(failed=result["status"] != "finished")
            return result | scores

    def assist(self, team: Team) -> None:
        """Train as a rank other than the leader."""
        runtime: Runtime | None = team.share(None)
        if runtime is not None:
            self._fit(runtime, Dashboard(), team)

    def _begin(self, runtime: Runtime, earlier: Mapping[str, Any]) -> dict[str, Any]:
        settings, pairs = self.settings, self.pairs
        data = {"fingerprint": pairs.fingerprint(), "layout": pairs.layout, "tiles": pairs.tiles, "notes": pairs.notes}
        result = {
            "status": "running",
            "id": self.id,
            "choices": settings.choices,
            "seed": settings.seed,
            "planned_steps": self.schedule.steps,
            "effective_batch_size": settings.data.batch_size * settings.trainer.accumulate_grad_batches,
            "parameters": count_parameters(self.network),
            "loss": self.objective.describe(),
            "split": pairs.split,
            "protocol": self.protocol.name,
            "data": data | pairs.counts(),
            "runtime": asdict(runtime),
            "hardware": describe_hardware(torch.device(runtime.device)),
            "versions": versions(),
            "source_hash": earlier.get("source_hash", source_hashes(self.network, self.objective)),
            "wandb_id": earlier.get("wandb_id", uuid.uuid4().hex[:12]),
            "started": earlier.get("started", _now()),
            "identity": self.identity,
        }
        self.folder.write_result(result)  # first, because it marks the folder as a run
        self.folder.write_config(settings)
        self.folder.write_split(pairs)
        say(describe_start(result, self.folder))
        return result

    def _start_dashboard(self, runtime: Runtime, dashboard_id: str) -> None:
        if done := self._saved_step():
            say(f"Resuming after step {done}.")
        settings = self.settings
        config = settings.columns() | {"split": self.pairs.split, "run_id": self.id, "runtime": asdict(runtime)}
        config["settings"] = settings.model_dump(mode="json")
        self.dashboard.start(
            RunInfo(self.folder.path, settings.run_name(), dashboard_id, settings.study.name, done, config)
        )

    def _fit(self, runtime: Runtime, dashboard: Dashboard, team: Team) -> float:
        settings, schedule = self.settings, self.schedule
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
        return fit(module, data, settings, self.folder, dashboard, show_progress=team.leads)

    def _score_best(self, runtime: Runtime) -> dict[str, Any]:
        """In one process, so that the scores cannot depend on the number of ranks."""
        best = read_checkpoint(self.folder.best)
        weights = checkpoint_weights(best)
        header = model_header(self.settings.network_spec(), run_id=self.id, step=best["global_step"])
        save_weights(self.folder.weights, weights, header)
        self.network.load_state_dict(weights)
        dehazer = Dehazer(self.network, device=runtime.device)
        evaluation = evaluate(dehazer, self.pairs.scored, self.protocol, pictures=_PICTURED_PAIRS)
        evaluation.write_csv(self.folder.scores)
        sheet = comparison_sheet(evaluation.pictures)
        write_png(self.folder.picture, sheet)
        self.folder.write_samples(evaluation.pictures)

        part, steps = FIT_CHECK if self.pairs.split == FIT_CHECK else "test", self.schedule.steps
        self.dashboard.log(steps, score_columns(part, mean_scores(evaluation.dehazed), mean_scores(evaluation.hazy)))
        self.dashboard.show(steps, f"{part}/before_after", sheet)
        self.dashboard.tabulate(f"{part}/per_image", evaluation.per_image())
        self.dashboard.keep_model(self.folder.weights)
        return {
            "best_step": best["global_step"],
            "val": best["callbacks"][Checkpoints.__name__]["best"],
            "test": None,
        } | {part: evaluation.summary()}

    def _stop(self, result: dict[str, Any], error: BaseException) -> None:
        """Record why the run stopped. The disk may be the reason, so this must not fail in turn."""
        result["status"] = "failed" if isinstance(error, Exception) else "interrupted"
        with suppress(OSError, DehazeError):
            step = result["steps"] = self._saved_step()
            if isinstance(error, Exception):
                result["error"] = f"{type(error).__name__}: {error}"
            else:
                say(f"Stopped, with step {step} saved. Repeat the command to continue.")
            if isinstance(error, Diverged):
                error.add_note(
                    f"{self.folder.last} is the last good checkpoint, from step {step}. Try a lower recipe.lr."
                )
            self.folder.write_result(result)

    def _saved_step(self) -> int:
        return read_checkpoint(self.folder.last)["global_step"] if self.folder.last.exists() else 0


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
