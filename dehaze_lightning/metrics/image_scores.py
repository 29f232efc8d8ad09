"""The scores of a set of images, as one torchmetrics metric."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from dehaze_lightning.metrics.own_metrics import check_metrics, image_values
from dehaze_lightning.metrics.protocols import Protocol, Scores, mean_scores


class ImageScores(Metric):
    """Scores each image alone and then averages, so neither batch size nor image size weights the result.

    It has PSNR, SSIM and MSE, and then one column for each of `metrics`.
    """

    full_state_update = False
    indices: list[Tensor]
    rows: list[Tensor]

    def __init__(self, protocol: Protocol, metrics: Mapping[str, Metric] | None = None) -> None:
        super().__init__()
        self.protocol = protocol
        self.metrics = dict(metrics or {})  # not a ModuleDict, which would put their weights into checkpoints
        check_metrics(self.metrics)
        self.names = (*Scores._fields, *self.metrics)
        self.add_state("indices", default=[], dist_reduce_fx="cat")
        self.add_state("rows", default=[], dist_reduce_fx="cat")

    def update(self, output: Tensor, clear: Tensor, indices: Sequence[int] | Tensor) -> None:
        """Add a batch. `indices` identify its images, and an image that is added twice counts once."""
        rows = [self._row(*pair) for pair in zip(output, clear, strict=True)]
        self.indices.append(torch.as_tensor(indices, device=self.device))
        self.rows.append(torch.tensor(rows, device=self.device))

    def _row(self, output: Tensor, clear: Tensor) -> list[float]:
        extra = image_values(self.metrics, output, clear, self.protocol.prepare)
        return [*self.protocol.score(output, clear), *extra.values()]

    def compute(self) -> Tensor:
        """One row an image, in the order of their indices, with a column for each of `names`."""
        position = {index: row for row, index in enumerate(dim_zero_cat(self.indices).tolist())}
        return dim_zero_cat(self.rows)[[position[index] for index in sorted(position)]]

    def per_image(self) -> list[Scores]:
        return [Scores(*row[: len(Scores._fields)]) for row in self.compute().tolist()]

    def mean(self) -> Scores:
        return mean_scores(self.per_image())

    def means(self) -> dict[str, float]:
        """The mean of every column. An extra metric's is not finite if any image's value is not."""
        extra = self.compute().cpu().double().mean(0).tolist()[len(Scores._fields) :]
        return dict(zip(self.names, [*self.mean(), *extra], strict=True))
