"""Weights & Biases: online for a user who is logged in, and otherwise offline, with no prompt and no network."""

import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import wandb
from lightning.pytorch.loggers import WandbLogger
from lightning.pytorch.loggers.logger import rank_zero_experiment

from dehaze_lightning.terminal import say

# Lightning plots against this. W&B's own step only moves forward, but a resumed run goes back to its checkpoint.
STEP_KEY = "trainer/global_step"


class OfflineFallbackLogger(WandbLogger):
    """Lightning's WandbLogger asks for a login, and fails if the server is silent. This one logs offline instead."""

    def __init__(
        self,
        *,
        project: str,
        entity: str | None = None,
        group: str | None = None,
        tags: Sequence[str] = (),
        notes: str | None = None,
        mode: str = "auto",
        offline: bool = False,
        timeout: float = 30,
        log_model: bool = False,
        name: str | None = None,
        id: str | None = None,
        job_type: str | None = None,
        save_dir: str = ".",
    ) -> None:
        if mode not in ("auto", "online", "offline", "disabled"):
            raise ValueError(f"logger.mode must be auto, online, offline or disabled, not {mode}")
        settings = wandb.Settings(
            silent=True, console="off", save_code=False, init_timeout=timeout, finish_timeout=10 * timeout
        )
        described: dict[str, Any] = {"entity": entity, "group": group, "job_type": job_type, "notes": notes}
        super().__init__(name, save_dir, id=id, project=project, tags=tags or None, settings=settings, **described)
        self.mode, self.uploads_weights = "offline" if offline else mode, log_model

    @property
    @rank_zero_experiment
    def experiment(self) -> Any:
        if self._experiment is None:
            try:
                self._open(self._usable_mode())
            except wandb.Error as error:
                say(f"W&B cannot be reached ({error}), so it logs offline.")
                wandb.teardown()
                self._open("offline")
        return self._experiment

    def _usable_mode(self) -> str:
        # W&B's own setting comes from WANDB_MODE or `wandb offline`.
        wanted = wandb.setup().settings.mode if self.mode == "auto" else self.mode
        if wanted == "disabled":
            return "disabled"
        return "online" if wanted == "online" and wandb.login(prompt=False, verify=False) else "offline"

    def _open(self, mode: str) -> None:
        # Lightning asks to resume the run's id. Offline too, that makes `wandb sync` add each attempt to one history.
        arguments = {key: value for key, value in self._wandb_init.items() if key != "anonymous"}
        arguments.update(mode=mode, reinit="finish_previous")
        run = self._experiment = wandb.init(**arguments)
        run.define_metric(STEP_KEY)
        run.define_metric("*", step_metric=STEP_KEY, step_sync=True)
        if run.offline:
            folder = str(Path(run.dir).parents[1])  # It has a folder for each attempt.
            typed = subprocess.list2cmdline([folder]) if sys.platform == "win32" else shlex.quote(folder)
            say(f"W&B is offline. To upload this run later: wandb login && wandb sync {typed}")
        elif not run.disabled:
            say(f"W&B: {run.url}")
