"""The means of the loss terms, and the throughput, since the last logged row."""

import time
from collections import defaultdict
from collections.abc import Mapping

_COUNTS = ("batches", "images", "seconds")


class RunningMeans:
    """Lightning logs the value of every tenth batch, which is noisy. These take in the nine between."""

    def __init__(self, sums: Mapping[str, float] | None = None) -> None:
        self.sums: dict[str, float] = defaultdict(float, sums or {})
        self.restart_clock()

    def restart_clock(self) -> None:
        self._clock = time.perf_counter()

    def add(self, values: Mapping[str, float], images: int) -> None:
        started, self._clock = self._clock, time.perf_counter()
        for name, value in {**values, "batches": 1, "images": images, "seconds": self._clock - started}.items():
            self.sums[name] += value

    def means(self) -> dict[str, float]:
        if not self.sums:
            return {}
        losses = {name: total / self.sums["batches"] for name, total in self.sums.items() if name not in _COUNTS}
        return losses | {"train/images_per_second": self.sums["images"] / self.sums["seconds"]}
