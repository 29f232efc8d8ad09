"""Cells that run side by side on one machine: sharing it out, and stopping together.

The sweep holds a lock for as long as it wants work done, so its cells stop when it is told to, and also when it is
killed outright.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout


class Crew:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.wanted = FileLock(folder / "wanted", thread_local=False)

    def is_dismissed(self) -> bool:
        try:
            with self.wanted.acquire(blocking=False):
                return True
        except Timeout:
            return False

    @contextmanager
    def slot(self, slots: int) -> Iterator[int]:
        """A number below `slots` that no other running cell has."""
        for attempt in count():
            try:
                held = FileLock(self.folder / f"slot-{attempt % slots}").acquire(blocking=False)
            except Timeout:
                time.sleep(0.01)
                continue
            with held:
                yield attempt % slots
            return
