"""What the published measures share: each scores one image at a time, and gives the mean over images."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torchmetrics import Metric

from dehaze_lightning.errors import DataError
from dehaze_lightning.metrics.measures import Measure


class ImageMean(Metric):
    """A subclass's `update` takes batches of (batch, 3, height, width) in [0, 1], and calls `add`."""

    full_state_update = False
    is_differentiable = False
    measure: Measure
    total: Tensor
    images: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.add_state("total", torch.zeros(()), dist_reduce_fx="sum")
        self.add_state("images", torch.zeros(()), dist_reduce_fx="sum")

    def add(self, values: Iterable[float]) -> None:
        for value in values:
            self.total, self.images = self.total + value, self.images + 1

    def compute(self) -> Tensor:
        return self.total / self.images

    def check_size(self, batch: Tensor, smallest: int) -> None:
        height, width = batch.shape[2:]
        if min(height, width) < smallest:
            raise DataError(f"{self.measure.heading} needs sides of at least {smallest} pixels, not {width}x{height}.")
