"""Dehazing image files, reading the next and writing the last while the network works."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from dehaze_lightning.errors import DataError
from dehaze_lightning.images.files import read_image, write_png
from dehaze_lightning.inference.dehazer import Dehazer
from dehaze_lightning.inference.jobs import Job
from dehaze_lightning.inference.no_reference import haze_of
from dehaze_lightning.terminal import say

_OVERLAPPED_BYTES = 2**26  # larger images are handled one at a time, to stay within the memory budget


def dehaze_photos(jobs: Sequence[Job], dehazer: Dehazer, *, min_haze: float) -> Iterator[str | None]:
    """For each job, what was wrong with its file, if anything. An image under `min_haze` is written as it is."""
    dehazer.engine.expect(len(jobs))
    with ThreadPoolExecutor(2) as pool:
        reading: Future[np.ndarray] | None = None
        writing: Future[None] = pool.submit(lambda: None)
        for job, following in zip(jobs, [*jobs[1:], None], strict=False):
            current, reading = reading or pool.submit(_read, job), None
            try:
                hazy = current.result()
                is_small = hazy.nbytes <= _OVERLAPPED_BYTES
                reading = pool.submit(_read, following) if following and is_small else None
                clear = _dehazed(job, hazy, dehazer, min_haze)
            except DataError as error:
                yield str(error)
                continue
            writing.result()
            writing = pool.submit(_write, job, hazy, clear)
            if not is_small:
                writing.result()
            del current, hazy, clear
            yield None
        writing.result()


def _read(job: Job) -> np.ndarray:
    assert isinstance(job.source, Path)
    return read_image(job.source)


def _dehazed(job: Job, hazy: np.ndarray, dehazer: Dehazer, min_haze: float) -> np.ndarray:
    if min_haze and (level := haze_of(hazy)) < min_haze:
        say(f"{job.source} is left as it is: its haze is {level:.2f}.")
        return hazy
    try:
        return dehazer(hazy)
    except DataError as error:
        raise DataError(f"{job.source}: {error}") from error


def _write(job: Job, hazy: np.ndarray, clear: np.ndarray) -> None:
    for path, image in zip(job.results, job.images(hazy, clear), strict=True):
        write_png(path, image)
