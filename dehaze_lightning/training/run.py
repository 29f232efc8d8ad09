"""One run from start to end: check everything, train or resume, score once, and write the results."""

import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import torch

from dehaze_lightning.config.specs import Spec, build
from dehaze_lightning.data.module import PairDataModule, check_crop
from dehaze_lightning.data.pairs import PairSet
from dehaze_lightning.data.stages import clear_only, with_unpaired
from dehaze_lightning.distributed.process_group import ProcessGroup
from dehaze_lightning.errors import ConfigError, DehazeError
from dehaze_lightning.hardware import describe_hardware
from dehaze_lightning.inference.dehazer import Dehazer
from dehaze_lightning.inference.evaluation import check_sizes
from dehaze_lightning.inference.weights import model_header, read_checkpoint
from dehaze_lightning.layers.capabilities import capabilities_of
from dehaze_lightning.losses.objective import Objective
from dehaze_lightning.metrics.protocols import find_protocol
from dehaze_lightning.networks.cost import count_parameters
from dehaze_lightning.source_code import is_stale, source_hashes
from dehaze_lightning.terminal import say
from dehaze_lightning.training.dashboards.base import Dashboard, GuardedDashboard, RunInfo
from dehaze_lightning.training.fitting import fit
from dehaze_lightning.training.identity import run_id, run_identity, versions
from dehaze_lightning.training.initial_weights import load_initial_weights, start_from
from dehaze_lightning.training.module import DehazeModule, Diverged
from dehaze_lightning.training.run_folder import RunFolder
from dehaze_lightning.training.runtime import Runtime, check_devices, choose_runtime
from dehaze_lightning.training.schedule import Schedule
from dehaze_lightning.training.scoring import keep_best, score
from dehaze_lightning.training.settings import Settings
from dehaze_lightning.training.summary import describe_start

_ALONE = ProcessGroup()


class Run:
    """Constructing a run checks its settings and data, and writes nothing to its folder."""

    def __init__(self, settings: Settings, build_data: Callable[[Spec, str], PairSet] = build) -> None:
        self.settings = settings
        self.protocol = find_protocol(settings.protocol)
        settings.check_parts()
        # Its folder is set below: this run's own depends on it.
        first = settings.of_first_stage(Path())
        self.first_stage: Run | None = Run(first, build_data) if first else None
        torch.manual_seed(settings.seed)
        self.network = build(settings.network_spec(), "model")
        start = load_initial_weights(self.network, settings)
        self.objective = Objective.from_config(settings.loss)
        self.objective.check_reads(capabilities_of(self.network).provides, str(settings.choices["model"]))
        self.dashboard = GuardedDashboard(build(settings.logger, "logger"))
        self.pairs = self._stage_data(build_data(settings.data.source, "data"))
        check_sizes(self.pairs.scored)
        self.schedule = Schedule.plan(settings, len(self.pairs.train) + len(self.pairs.unpaired))
        if not any(parameter.requires_grad for parameter in self.network.parameters()):
            self.schedule = replace(self.schedule, steps=0)
        elif not settings.data.resize:
            check_crop(self.pairs, settings.data.crop)
        self.identity = run_identity(settings, self.objective, self.pairs, self.schedule, start)
        if self.first_stage:
            own = self.first_stage.identity.items()
            self.identity |= {f"first_stage.{key}": value for key, value in own if key.startswith(("model.", "loss."))}
        self.id = run_id(self.identity)
        self.folder = RunFolder.locate(settings, self.id)
        if self.first_stage:
            self.first_stage.folder = RunFolder(self.folder.first_stage)
            self.first_stage.settings.run_dir = self.folder.first_stage

    def _stage_data(self, pairs: PairSet) -> PairSet:
        if capabilities_of(self.network).reconstructs:
            return clear_only(pairs)
        if self.settings.data.unpaired is None:
            return pairs
        if self.settings.init_from is None:
            raise ConfigError("data.unpaired needs init_from: a trained model, which labels those images.")
        return with_unpaired(pairs, Path(self.settings.data.unpaired))

    def execute(self, team: ProcessGroup = _ALONE) -> dict[str, Any]:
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
            if earlier is None and (other := self.folder.unfinished_on_other_data(self.identity)):
                say(f"Starting afresh: {other} is unfinished and has these settings, but its images were different.")
            runtime = choose_runtime(settings, self.network, earlier and earlier["runtime"], steps=self.schedule.steps)
            result = self._begin(runtime, earlier or {})
            try:
                team.share(runtime)
                self._run_first_stage(team)
                self._start_dashboard(runtime, result["wandb_id"])
                seconds = self._fit(runtime, self.dashboard, team)
                scores = self._conclude(runtime)
                result |= {"status": "finished", "steps": self.schedule.steps, "seconds": seconds, "finished": _now()}
                self.folder.write_result(result | scores)
            except BaseException as error:
                self._stop(result, error)
                raise
            finally:
                self.dashboard.finish(failed=result["status"] != "finished")
            return result | scores

    def assist(self, team: ProcessGroup) -> None:
        """Train as a rank other than the leader."""
        runtime: Runtime | None = team.share(None)
        if runtime is not None:
            self._run_first_stage(team)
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

    def _fit(self, runtime: Runtime, dashboard: Dashboard, team: ProcessGroup) -> float:
        settings, schedule = self.settings, self.schedule
        if not schedule.steps:
            return 0.0
        module = DehazeModule(
            self.network,
            self.objective,
            network_spec=settings.network_spec(),
            schedule=schedule,
            runtime=runtime,
            protocol=self.protocol,
            seed=settings.seed,
            first_unpaired=len(self.pairs.train) if self.pairs.unpaired else None,
        )
        data = PairDataModule(
            self.pairs, settings.data, steps=schedule.steps, seed=settings.seed, workers=runtime.workers
        )
        return fit(module, data, settings, self.folder, dashboard, show_progress=team.leads)

    def _run_first_stage(self, team: ProcessGroup) -> None:
        if self.first_stage is None or team.share(self.folder.last.exists()):
            return
        if team.leads:
            say(f"First stage: {self.first_stage.settings.choices['model']}")
            self.first_stage.execute(team)
        else:
            self.first_stage.assist(team)
        team.share(None)  # its weights are now written
        start_from(self.network, self.first_stage.folder.path)

    def _conclude(self, runtime: Runtime) -> dict[str, Any]:
        header, steps = model_header(self.settings.network_spec(), run_id=self.id), self.schedule.steps
        chosen = keep_best(self.network, self.folder, header, trained=steps > 0)
        dehazer = Dehazer(self.network, device=runtime.device)
        return chosen | score(dehazer, self.pairs, self.protocol, self.folder, self.dashboard, steps=steps)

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
