"""Dehazing image files, reading the next and writing the last while the network works."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from dehaze_lightning.errors import DataError
from dehaze_lightning.images.files import read_photo
from dehaze_lightning.images.photo import Photo, Tags
from dehaze_lightning.images.photo_writer import write_photo
from dehaze_lightning.images.pixels import to_full_range
from dehaze_lightning.inference.dehazer import Dehazer
from dehaze_lightning.inference.jobs import Job, file_fault
from dehaze_lightning.inference.marks import Mark, Options
from dehaze_lightning.inference.no_reference import haze_of
from dehaze_lightning.terminal import say

_OVERLAPPED_BYTES = 2**26  # larger images are handled one at a time, to stay within the memory budget


def dehaze_photos(jobs: Sequence[Job], dehazer: Dehazer, options: Options, method: str) -> Iterator[str | None]:
    """For each job, what went wrong with it, if anything."""
    dehazer.engine.expect(len(jobs))
    with ThreadPoolExecutor(2) as pool:
        reading: Future[tuple[Photo, Mark]] | None = None
        writing: list[Future[str | None]] = []  # one at most
        for job, following in zip(jobs, [*jobs[1:], None], strict=False):
            current, reading = reading or pool.submit(_read, job, options, method), None
            try:
                hazy, mark = current.result()
                is_small = hazy.pixels.nbytes <= _OVERLAPPED_BYTES
                reading = pool.submit(_read, following, options, method) if following and is_small else None
                clear = _dehazed(job, hazy.pixels, dehazer, options.min_haze)
            except Exception as error:
                yield file_fault(job, error)
                continue
            if writing:
                yield writing.pop().result()
            writing.append(pool.submit(_write, job, hazy, clear, mark))
            if not is_small:
                yield writing.pop().result()
            del current, hazy, clear
        if writing:
            yield writing.pop().result()


def _read(job: Job, options: Options, method: str) -> tuple[Photo, Mark]:
    assert isinstance(job.source, Path)
    mark, photo = Mark.of(job.source, method), read_photo(job.source)
    if photo.pixels.dtype == np.uint16:
        photo = replace(photo, pixels=_at_full_range(photo.pixels, options.bits))
    return photo if options.keep_tags else replace(photo, tags=Tags()), mark


def _at_full_range(image: np.ndarray, bits: int | None) -> np.ndarray:
    """Industrial cameras put 10 to 14 bits into 16-bit files. A very dark photograph looks the same, so we ask."""
    largest = int(image.max())
    if bits is None and 0 < largest < 2**14:
        likely = next(each for each in (8, 10, 12, 14) if largest < 2**each)
        raise DataError(
            f"its largest value is {largest:,} of 65,535, as with {likely}-bit data in a 16-bit file. "
            f"Add --bits {likely} if it is that, or --bits 16 if the picture is just dark."
        )
    if bits is not None and largest >= 2**bits:
        raise DataError(f"its largest value is {largest:,}, which is too large for --bits {bits}.")
    return to_full_range(image, bits or 16)


def _dehazed(job: Job, hazy: np.ndarray, dehazer: Dehazer, min_haze: float) -> np.ndarray:
    if min_haze and (level := haze_of(hazy)) < min_haze:
        say(f"{job.source} is left as it is: its haze is {level:.2f}.")
        return hazy
    return dehazer(hazy)


def _write(job: Job, hazy: Photo, clear: np.ndarray, mark: Mark) -> str | None:
    try:
        for path, image in zip(job.results, job.images(hazy.pixels, clear), strict=True):
            alpha = None if hazy.alpha is None else np.tile(hazy.alpha, image.shape[1] // clear.shape[1])
            write_photo(path, replace(hazy, pixels=image, alpha=alpha), str(mark))
    except Exception as error:
        return file_fault(job, error)
    return None
