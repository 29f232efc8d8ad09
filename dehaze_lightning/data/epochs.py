"""Serving a run's batches epoch by epoch, from wherever the Trainer stands."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import count
from math import ceil

from torch.utils.data import DataLoader

from dehaze_lightning.data.samples import Batch


@dataclass(frozen=True)
class BatchOrder:
    """One rank's positions in the stream of samples, batch after batch without end.

    An epoch covers `epoch_samples` positions. Its last batch is smaller if they do not divide evenly.
    """

    epoch_samples: int
    batch_size: int  # over all ranks
    rank: int = 0
    ranks: int = 1
    repeated: int | None = None  # Only this many batches are used, again and again.
    first: int = 0

    @property
    def epoch_batches(self) -> int:
        return ceil(self.epoch_samples / self.batch_size)

    def positions(self, number: int) -> list[int]:
        epoch, place = divmod(number % self.repeated if self.repeated else number, self.epoch_batches)
        size = min(self.batch_size, self.epoch_samples - place * self.batch_size)
        start = epoch * self.epoch_samples + place * self.batch_size
        # Every rank must have a share, so the last batch of an epoch may repeat a few of its samples.
        return [start + index % size for index in range(self.rank, ceil(size / self.ranks) * self.ranks, self.ranks)]

    def __iter__(self) -> Iterator[list[int]]:
        return map(self.positions, count(self.first))


class Epochs:
    """What Lightning iterates once an epoch. One DataLoader runs behind it, so its workers read ahead across epochs.

    Lightning would start a plain DataLoader before it has restored its progress, and from the beginning of an epoch.
    This one waits for the first batch to be asked for, and then begins at the batch that `batches_done` names.
    """

    def __init__(
        self,
        order: BatchOrder,
        make_loader: Callable[[BatchOrder], DataLoader[Batch]],
        batches_done: Callable[[], int | None],
    ) -> None:
        self.order, self.make_loader, self.batches_done = order, make_loader, batches_done
        self._stream: Iterator[Batch] | None = None
        self._next = 0

    def __len__(self) -> int:
        return self.order.epoch_batches

    def __iter__(self) -> Iterator[Batch]:
        done = self.batches_done()
        if self._stream is None or done not in (None, self._next):
            self._next = done or 0
            self._stream = iter(self.make_loader(replace(self.order, first=self._next)))
        for _ in range(len(self)):
            self._next += 1
            yield next(self._stream)

    def close(self) -> None:
        """Let the workers go."""
        self._stream = None
