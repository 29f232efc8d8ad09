"""Cells that run side by side on one machine: sharing it out, and stopping together.

The sweep holds a lock for as long as it wants work done, so its cells stop when it is told to, and also when it is
killed outright.
"""

import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from dehaze_lightning.distributed.processes import Interrupted, noting_signals


class Crew:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.wanted = FileLock(folder / "wanted", thread_local=False)

    @classmethod
    @contextmanager
    def hire(cls) -> Iterator[Self]:
        """For the sweep. On a signal, it dismisses the cells, and goes on waiting while they save."""
        with tempfile.TemporaryDirectory() as scratch, noting_signals() as signals:
            crew, over = cls(Path(scratch)), threading.Event()

            def hold() -> None:
                while not (signals or over.wait(0.1)):
                    pass
                crew.wanted.release()

            crew.wanted.acquire()
            watcher = threading.Thread(target=hold, daemon=True)
            watcher.start()
            try:
                yield crew
            finally:
                over.set()
                watcher.join()
                if signals:
                    raise Interrupted(128 + signals[0])

    def is_dismissed(self) -> bool:
        try:
            with self.wanted.acquire(timeout=0.05, poll_interval=0.005):  # another cell may be looking too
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
                time.sleep(0.05)
                continue
            with held:
                yield attempt % slots
            return
