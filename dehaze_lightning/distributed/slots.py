"""Cells that run side by side on one machine: each takes a slot, and all stop together.

The cells are started by Hydra's launcher, so the sweep has no pipe to them. It holds a file lock instead, for as long
as it wants work done. They therefore stop when it is told to, and also when it is killed outright.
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


class Slots:
    """A number of equal shares of this machine. The processes that use them meet through lock files in `folder`."""

    def __init__(self, folder: Path, size: int) -> None:
        self.folder, self.size = folder, size
        self._while_open = FileLock(folder / "open", thread_local=False)

    @classmethod
    @contextmanager
    def open(cls, size: int) -> Iterator[Self]:
        """The sweep calls this. A signal closes the slots, and the sweep goes on waiting while the cells save."""
        with tempfile.TemporaryDirectory() as scratch, noting_signals() as signals:
            slots, over = cls(Path(scratch), size), threading.Event()

            def close_on_signal() -> None:
                while not (signals or over.wait(0.1)):
                    pass
                slots._while_open.release()

            slots._while_open.acquire()
            watcher = threading.Thread(target=close_on_signal, daemon=True)
            watcher.start()
            try:
                yield slots
            finally:
                over.set()
                watcher.join()
                if signals:
                    raise Interrupted(128 + signals[0])

    def are_closed(self) -> bool:
        try:
            with self._while_open.acquire(timeout=0.05, poll_interval=0.005):  # Another cell may be looking too.
                return True
        except Timeout:
            return False

    @contextmanager
    def take(self) -> Iterator[int]:
        """Wait for a slot that no other cell holds, and give its number."""
        for attempt in count():
            try:
                held = FileLock(self.folder / f"slot-{attempt % self.size}").acquire(blocking=False)
            except Timeout:
                time.sleep(0.05)
                continue
            with held:
                yield attempt % self.size
            return
