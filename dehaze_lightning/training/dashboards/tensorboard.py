"""TensorBoard, from the `tensorboard` extra."""

from collections.abc import Mapping
from importlib.util import find_spec

import numpy as np

from dehaze_lightning.errors import ConfigError
from dehaze_lightning.training.dashboards.base import Dashboard, RunInfo


class TensorBoardDashboard(Dashboard):
    def __init__(self) -> None:
        if find_spec("tensorboard") is None:
            raise ConfigError("logger=tensorboard needs TensorBoard: pip install tensorboard")

    def start(self, run: RunInfo) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self.writer = SummaryWriter(run.folder / "tensorboard", purge_step=run.step + 1)

    def log(self, step: int, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            self.writer.add_scalar(name, value, step)

    def show(self, step: int, name: str, picture: np.ndarray) -> None:
        self.writer.add_image(name, picture, step, dataformats="HWC")

    def finish(self, *, failed: bool) -> None:
        self.writer.close()
