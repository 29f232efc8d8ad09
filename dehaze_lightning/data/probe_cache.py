"""Remembering what was learnt by decoding files, so that a large set is decoded only once."""

import gzip
import json
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from dehaze_lightning.storage import cache_folder, digest, write_bytes

_FOLDER = "probes-3"  # raise the number with any change to what is measured


class ProbeCache:
    """One kind of fact about files, kept in one file for each of their folders and saved when the `with` block ends.

    Each fact has a stamp, and holds only while that stays the same. The files are gzip for the sake of its checksum:
    a damaged one counts as missing, even if it would still parse.
    """

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._folders: dict[tuple[str, ...], tuple[Path, dict[str, list[Any]]]] = {}
        self._changed: set[tuple[str, ...]] = set()

    def get(self, path: Path, stamp: str) -> list[Any] | None:
        entry = self._entries(path).get(path.name)
        return entry[1:] if entry and entry[0] == stamp else None

    def put(self, path: Path, stamp: str, values: Sequence[object]) -> None:
        self._entries(path)[path.name] = [stamp, *values]
        self._changed.add(path.parts[:-1])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for file, entries in map(self._folders.__getitem__, self._changed):
            with suppress(OSError):  # a cache that cannot be written costs only time
                write_bytes(file, gzip.compress(json.dumps(entries).encode(), compresslevel=0))

    def _entries(self, path: Path) -> dict[str, list[Any]]:
        if (folder := path.parts[:-1]) not in self._folders:  # far quicker than `path.parent`
            file = cache_folder() / _FOLDER / f"{digest(bytes(path.parent.resolve()))}-{self._kind}.json.gz"
            self._folders[folder] = file, {}
            with suppress(OSError, ValueError, EOFError, zlib.error):
                self._folders[folder] = file, json.loads(gzip.decompress(file.read_bytes()))
        return self._folders[folder][1]
