"""Reading a video ahead of the dehazer. A camera does not wait, so its frames are dropped if they pile up."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Self

from dehaze_lightning.images.recording import Frame
from dehaze_lightning.images.sound import Sound

_MOST_WAITING, _MOST_AHEAD = 25, 3  # frames of a live source, and of any other
_MOST_SOUND = 100_000  # packets
_LEAD = 1  # seconds by which a source may run ahead of the wall clock and still be taken as live
_POLL_SECONDS, _CLOSING_SECONDS = 0.1, 2


class ReadAhead:
    """Reads `items` in a thread of its own. When the queue is full, a live source's oldest frame gives way.

    Sound is always kept. Any other source is made to wait, as is one that runs ahead of the wall clock: that is
    replaying what it has stored.
    """

    def __init__(self, items: Iterator[Frame | Sound], stopping: threading.Event, *, is_live: bool) -> None:
        self.dropped = 0
        self._most = _MOST_WAITING if is_live else _MOST_AHEAD
        self._lead: float = _LEAD if is_live else -math.inf
        self._items, self._stopping = items, stopping
        self._waiting: deque[Frame | Sound] = deque()
        self._frames = 0  # among those waiting
        self._changed = threading.Condition()
        self._has_ended = False
        self._failure: BaseException | None = None
        self._thread = threading.Thread(target=self._read, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """A silent camera holds the thread until its time runs out, which nobody should have to wait for."""
        self._stopping.set()
        self._thread.join(_CLOSING_SECONDS)

    def until(self, is_stopped: Callable[[], object]) -> Iterator[Frame | Sound]:
        """What has arrived, in order. `is_stopped` is asked also while the camera is away."""
        while not is_stopped():
            with self._changed:
                if not self._changed.wait_for(lambda: self._waiting or self._has_ended, _POLL_SECONDS):
                    continue
                if not self._waiting:
                    break
                item = self._waiting.popleft()
                self._frames -= isinstance(item, Frame)
                self._changed.notify_all()
            yield item
        if self._failure:
            raise self._failure

    def _read(self) -> None:
        start = None
        try:
            for item in self._items:
                start = time.monotonic() - item.time if start is None else start
                with self._changed:
                    self._make_room(item, due=start + item.time - self._lead)
                    self._waiting.append(item)
                    self._frames += isinstance(item, Frame)
                    self._changed.notify_all()
        except BaseException as failure:
            self._failure = failure
        finally:
            with self._changed:
                self._has_ended = True
                self._changed.notify_all()

    def _make_room(self, item: Frame | Sound, due: float) -> None:
        def is_full() -> bool:
            return isinstance(item, Frame) and self._frames >= self._most

        while not self._stopping.is_set() and (
            len(self._waiting) > _MOST_SOUND or (is_full() and time.monotonic() < due)
        ):
            self._changed.wait(_POLL_SECONDS)
        if is_full() and not self._stopping.is_set():
            del self._waiting[next(place for place, each in enumerate(self._waiting) if isinstance(each, Frame))]
            self._frames, self.dropped = self._frames - 1, self.dropped + 1
