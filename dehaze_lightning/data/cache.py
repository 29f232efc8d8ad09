"""Keeping decoded images, because decoding a large one takes far longer than cropping it."""

import io
import os
import shutil
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from dehaze_lightning.data.pairs import Reader
from dehaze_lightning.images.files import file_stamp, read_image
from dehaze_lightning.storage import atomic_file, cache_folder, digest

_OPEN_IMAGES = 200  # each holds a file descriptor
_IDLE_SECONDS = 600
_SPARE_DISK = 2**31
_SURVEYS = 32  # how often a process counts the folder while filling it, since others may be filling it too
_CHECKSUM_BYTES, _CHUNK = 4, 2**18


class ImageCache:
    """A reader that keeps up to `capacity` bytes of pixels in files, which all processes map into memory.

    An entry is named by its source's path, size and times, so a changed file is decoded again. When full, it drops only
    what was idle before this run: an epoch visits every image once, so replacing a run's own would gain nothing.

    Each entry ends in a checksum. A process verifies it at first use, and again whenever the file has been written to.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity, self.folder = capacity, cache_folder() / "pixels-1"
        self._open: dict[tuple[Path, str], tuple[Path, np.ndarray]] = {}
        self._verified: dict[str, tuple[int, int, int]] = {}
        self._idle_before = time.time() - _IDLE_SECONDS
        self._allowance, self._is_full = 0, capacity == 0

    def __call__(self, path: Path) -> np.ndarray:
        key = path, file_stamp(path)
        if key in self._open:
            entry, image = self._open[key]
            with suppress(OSError):
                if _state(entry.stat()) == self._verified[entry.name]:
                    return image
            del self._open[key]
        entry = self.folder / f"{digest(bytes(path.absolute()) + key[1].encode())}.npy"
        try:
            image = self._map(entry)
        except (OSError, ValueError, EOFError):
            image = read_image(path)
            with suppress(OSError):  # a cache that cannot be written costs only time
                self._store(entry, image)
            return image
        if len(self._open) >= _OPEN_IMAGES:
            self._open.popitem()
        self._open[key] = entry, image
        return image

    def _map(self, entry: Path) -> np.ndarray:
        status = entry.stat()
        if self._verified.get(entry.name) != _state(status):
            with entry.open("rb") as file:
                is_whole = _checksum(entry, file, status.st_size - _CHECKSUM_BYTES) == file.read()
            if not is_whole:
                entry.unlink()
                self._allowance += status.st_size  # its room goes to its replacement, even in a full cache
                raise ValueError(f"{entry} is damaged")
            self._verified[entry.name] = _state(status)
        # The access time marks an entry as in use, which leaves the modification time to show any writing.
        os.utime(entry, ns=(time.time_ns(), status.st_mtime_ns))
        return np.asarray(np.load(entry, mmap_mode="r"))

    def _store(self, entry: Path, image: np.ndarray) -> None:
        if image.nbytes > self._allowance and not self._is_full:
            self._allowance = self._make_room(max(image.nbytes, self.capacity // _SURVEYS))
            self._is_full = image.nbytes > self._allowance
        if image.nbytes <= self._allowance:
            self._allowance -= image.nbytes
            with atomic_file(entry) as file:
                np.save(content := io.BytesIO(), image)
                size = file.write(content.getbuffer())
                content.seek(0)
                file.write(_checksum(entry, content, size))

    def _make_room(self, wanted: int) -> int:
        """How much of `wanted` may be written. What a killed process left half written goes like any idle entry."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        entries = []
        with os.scandir(self.folder) as scan:
            for each in scan:
                with suppress(FileNotFoundError):
                    entries.append((max(each.stat().st_atime, each.stat().st_mtime), each.stat().st_size, each.path))
        free = min(
            self.capacity - sum(size for _, size, _ in entries), shutil.disk_usage(self.folder).free - _SPARE_DISK
        )
        for used, size, path in sorted(entries):
            if free >= wanted or used >= self._idle_before:
                break
            Path(path).unlink(missing_ok=True)
            free += size
        return min(free, wanted)


def _state(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns


def _checksum(entry: Path, file: BinaryIO, size: int) -> bytes:
    """Of an entry's name and of the next `size` bytes. They are read, as mapped pages would count as our memory."""
    value = zlib.crc32(entry.name.encode())
    for start in range(0, size, _CHUNK):
        value = zlib.crc32(file.read(min(_CHUNK, size - start)), value)
    return value.to_bytes(_CHECKSUM_BYTES)


class LatestPair:
    """A reader that keeps the last two images, for scoring the tiles of a pair one after another."""

    def __init__(self, read: Reader = read_image) -> None:
        self._read = read
        self._images: dict[Path, np.ndarray] = {}

    def __call__(self, path: Path) -> np.ndarray:
        if path not in self._images:
            self._images = dict(list(self._images.items())[-1:]) | {path: self._read(path)}
        return self._images[path]
