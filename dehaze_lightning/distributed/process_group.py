"""The processes that train one run together."""

from dataclasses import dataclass
from typing import TypeVar

import torch.distributed

T = TypeVar("T")


@dataclass(frozen=True)
class ProcessGroup:
    """The leader alone holds the run folder, records and scores. The others only train and validate."""

    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, value: T) -> T:
        """The leader's value. The others wait here for it."""
        box = [value]
        if self.size > 1:
            torch.distributed.broadcast_object_list(box, device=torch.device("cpu"))
        return box[0]


ALONE = ProcessGroup()
