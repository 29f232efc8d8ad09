"""PSNR, SSIM and MSE over a set of images, as one torchmetrics metric."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from dehaze_lightning.metrics.protocols import Protocol, Scores, mean_scores


class ImageScores(Metric):
    """Scores each image alone and then averages, so neither batch size nor image size weights the result.

    torchmetrics' own PSNR and MSE pool the error of all images, and its SSIM pads their edges.
    """

    full_state_update = False
    indices: list[Tensor]
    rows: list[Tensor]

    def __init__(self, protocol: Protocol) -> None:
        super().__init__()
        self.protocol = protocol
        self.add_state("indices", default=[], dist_reduce_fx="cat")
        self.add_state("rows", default=[], dist_reduce_fx="cat")

    def update(self, output: Tensor, clear: Tensor, indices: Sequence[int] | Tensor) -> None:
        """Add a batch. `indices` identify its images, and an image that is added twice counts once."""
        scores = [self.protocol.score(*pair) for pair in zip(output, clear, strict=True)]
        self.indices.append(torch.as_tensor(indices, device=self.device))
        self.rows.append(torch.tensor(scores, device=self.device))

    def compute(self) -> Tensor:
        """One (PSNR, SSIM, MSE) row per image, in the order of their indices."""
        position = {index: row for row, index in enumerate(dim_zero_cat(self.indices).tolist())}
        return dim_zero_cat(self.rows)[[position[index] for index in sorted(position)]]

    def per_image(self) -> list[Scores]:
        return [Scores(*row) for row in self.compute().view(-1, len(Scores._fields)).tolist()]

    def mean(self) -> Scores:
        return mean_scores(self.per_image())
