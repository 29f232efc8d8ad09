"""Weights & Biases: online for a user who is logged in, and otherwise offline, with no prompt and no network."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import wandb

from dehaze_lightning.terminal import say
from dehaze_lightning.training.dashboards.base import Dashboard, RunInfo

# W&B's own step only moves forward, but a resumed run goes back to its checkpoint.
STEP_KEY = "trainer/global_step"

_Mode = Literal["online", "offline", "disabled"]


class WandbDashboard(Dashboard):
    def __init__(
        self,
        *,
        project: str,
        entity: str | None,
        group: str | None,
        tags: Sequence[str],
        mode: Literal["auto"] | _Mode,
        timeout: float,
        log_model: bool,
    ) -> None:
        if mode not in ("auto", "online", "offline", "disabled"):
            raise ValueError(f"logger.mode must be auto, online, offline or disabled, not {mode}")
        self.project, self.entity, self.group, self.tags = project, entity, group, tags
        self.mode, self.timeout, self.log_model = mode, timeout, log_model

    def start(self, run: RunInfo) -> None:
        try:
            self.run = self._open(run, self._usable_mode())
        except wandb.Error as error:
            say(f"W&B cannot be reached ({error}), so it logs offline.")
            wandb.teardown()
            self.run = self._open(run, "offline")
        self.run.define_metric("*", step_metric=STEP_KEY)
        if self.run.offline:
            folders = shlex.quote(str(Path(self.run.dir).parents[1])) + "/offline-run-*"
            say(f"W&B is offline. To upload this run later: wandb login && wandb sync {folders}")
        elif not self.run.disabled:
            say(f"W&B: {self.run.url}")

    def log(self, step: int, values: Mapping[str, float]) -> None:
        self.run.log({STEP_KEY: step, **values})

    def show(self, step: int, name: str, picture: np.ndarray) -> None:
        self.run.log({STEP_KEY: step, name: wandb.Image(picture, file_type="jpg")})

    def tabulate(self, name: str, rows: Sequence[Mapping[str, Any]]) -> None:
        self.run.log({name: wandb.Table(list(rows[0]), [list(row.values()) for row in rows], allow_mixed_types=True)})

    def keep_model(self, weights: Path) -> None:
        if self.log_model:
            self.run.log_artifact(weights, name=f"model-{self.run.id}", type="model")

    def finish(self, *, failed: bool) -> None:
        try:
            self.run.finish(exit_code=int(failed))
        finally:
            wandb.teardown()  # a grid's processes end without the exit handlers that would stop W&B's service

    def _usable_mode(self) -> _Mode:
        # W&B's own setting comes from WANDB_MODE or `wandb offline`.
        wanted = wandb.setup().settings.mode if self.mode == "auto" else self.mode
        if wanted == "disabled":
            return "disabled"
        return "online" if wanted == "online" and wandb.login(prompt=False, verify=False) else "offline"

    def _open(self, run: RunInfo, mode: _Mode) -> wandb.Run:
        return wandb.init(
            project=self.project,
            entity=self.entity,
            group=self.group or run.group,
            job_type=run.kind,
            tags=self.tags or None,
            name=run.name,
            id=run.id,
            resume="allow" if mode == "online" else None,
            dir=run.folder,
            config=dict(run.config),
            mode=mode,
            reinit="create_new",
            settings=wandb.Settings(
                silent=True, console="off", save_code=False, init_timeout=self.timeout, finish_timeout=10 * self.timeout
            ),
        )
