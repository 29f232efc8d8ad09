"""Naming the results of `predict` so that nothing is replaced, and leaving out what has been done already."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dehaze_lightning.errors import ConfigError, DataError, explain
from dehaze_lightning.images.files import is_image_name
from dehaze_lightning.images.photo_writer import ENCODERS
from dehaze_lightning.images.video import is_video_name
from dehaze_lightning.images.video_writer import CONTAINERS, partial_name
from dehaze_lightning.inference.marks import Mark, Methods
from dehaze_lightning.inference.sources import Source, find_sources, is_video
from dehaze_lightning.terminal import counted, listing, say

_COMPARISONS = "side-by-side"

Found = Mapping[Source, tuple[str, Path]]


@dataclass(frozen=True)
class Job:
    source: Source
    results: tuple[Path, ...]  # the dehazed file, and any comparison

    @property
    def result(self) -> Path:
        return self.results[0]

    @property
    def is_video(self) -> bool:
        return self.result.suffix.lower() in CONTAINERS

    def images(self, hazy: np.ndarray, clear: np.ndarray) -> Iterator[np.ndarray]:
        """One for each result."""
        yield clear
        if len(self.results) > 1:
            yield np.hstack([hazy, clear])


def file_fault(job: Job, error: Exception) -> str:
    """The message for a failure that ends one job and not the batch. It always names the source."""
    if isinstance(error, ConfigError) or os.environ.get("DEHAZE_TRACEBACK"):  # The first would fail every job alike.
        raise error
    cause = (explain(error) or f"{type(error).__name__}: {error}").removeprefix("Error: ")
    return cause if cause.startswith(str(job.source)) else f"{job.source}: {cause}"


def gather(inputs: Sequence[str]) -> Found:
    """The sources, for a command that needs them all."""
    sources = find_sources(inputs)
    if sources.faults:
        raise DataError("\n".join(sources.faults))
    say_skipped(sources.skipped)
    return sources.found


def say_skipped(paths: Sequence[Source], reason: str = "hidden, or neither photograph nor video") -> None:
    if paths:
        say(f"Skipped {counted(len(paths), 'file')}, as {reason}:\n{listing(paths, len(paths))}")


def names_one_file(out: Path) -> bool:
    return (is_image_name(out.name) or is_video_name(out.name)) and not out.is_dir()


def plan_jobs(found: Found, out: Path, *, formats: Sequence[str] = (), side_by_side: bool = False) -> list[Job]:
    """Give each source a file under `out`, with its stem and its place in the folder that it was found in.

    Where names would collide, they gain their input folder (`day1/a.png`) or keep their suffix (`a.jpg.png`).
    """
    chosen = [f".{each.lower().lstrip('.')}" for each in formats]
    if names_one_file(out):
        out, results = out.parent, _one_result(found, out, chosen)
    else:
        if unknown := [each for each in chosen if each not in ENCODERS and each not in CONTAINERS]:
            raise ConfigError(f"--format takes {_choices([*ENCODERS, *CONTAINERS])}, not {unknown[0][1:]}.")
        suffixes = {source: _suffix(source, chosen) for source in found}
        names = {source: name for source, (_, name) in found.items()}
        for source in _colliding(names):
            names[source] = found[source][0] / names[source]
        results = {source: name.with_suffix(suffixes[source]) for source, name in names.items()}
        for source in _colliding(results):
            results[source] = Path(f"{names[source]}{suffixes[source]}")
    if out.exists() and not out.is_dir():
        raise ConfigError(f"{out} is a file, so it cannot be the folder for the results.")
    folders = (out, out / _COMPARISONS) if side_by_side else (out,)
    jobs = [Job(source, tuple(folder / result for folder in folders)) for source, result in results.items()]
    _check_names(jobs)
    return jobs


def left_to_do(jobs: Sequence[Job], methods: Methods) -> list[Job]:
    """Without those whose results are up to date. A result is replaced only if its own source has changed since.

    Any other file in a result's place is an error: it may be the only copy, or another model's work.
    """
    left: list[Job] = []
    precious: list[Path | str] = []
    for job in jobs:
        can_repeat = isinstance(job.source, Path) and job.source.is_file()
        if not can_repeat:  # A file's partial result can be made again, but a stream's is the only record of it.
            precious += [path for result in job.results for path in (result, partial_name(result)) if path.exists()]
            left.append(job)
            continue
        marks = {path: Mark.read(path) for path in job.results if path.exists()}
        current = 0
        wanted = Mark.of(job.source, methods.video if job.is_video else methods.photo) if marks else None
        for path, mark in marks.items():
            assert wanted is not None
            if mark is None or (mark.place != wanted.place and mark.content != wanted.content):
                precious.append(path)
            elif mark.method != wanted.method:
                precious.append(f"{path}, made with another model or other options")
            current += mark is not None and mark.content == wanted.content
        if current < len(job.results):
            left.append(job)
    if precious:
        raise DataError(f"These results exist; add --overwrite to replace them:\n{listing(precious)}")
    return left


def leftovers(jobs: Sequence[Job]) -> list[Path]:
    """The files that a killed batch was writing. Remove them later: those of a batch still at work will be gone."""
    folders = {path.parent for job in jobs for path in job.results}
    return [path for folder in folders for path in folder.glob(f".{'[0-9a-f]' * 32}.partial")]


def _one_result(found: Found, out: Path, formats: Sequence[str]) -> dict[Source, Path]:
    if len(found) > 1:
        raise ConfigError(f"{out} names one file, but there are {len(found):,} inputs. Give a folder, and --format.")
    if formats and out.suffix.lower() not in formats:
        raise ConfigError(f"{out} names its own format. Leave out --format.")
    for source in found:
        if out.suffix.lower() not in (possible := CONTAINERS if is_video(source) else ENCODERS):
            raise ConfigError(f"{source} can be written as {_choices(list(possible))}, but not as {out}.")
    return dict.fromkeys(found, Path(out.name))


def _choices(suffixes: Sequence[str]) -> str:
    return ", ".join(each[1:] for each in suffixes[:-1]) + f" or {suffixes[-1][1:]}"


def _suffix(source: Source, chosen: Sequence[str]) -> str:
    """Where none is chosen, a video keeps its container if that is one of ours."""
    if not is_video(source):
        return next((each for each in reversed(chosen) if each in ENCODERS), ".png")
    own = [source.suffix.lower()] if isinstance(source, Path) else []
    return next((each for each in (*reversed(chosen), *own) if each in CONTAINERS), ".mkv")


def _check_names(jobs: Sequence[Job]) -> None:
    paths = [(path, job.source) for job in jobs for path in job.results]
    paths += [(partial_name(path), job.source) for job in jobs if job.is_video for path in job.results]
    uses = Counter(str(path).casefold() for path, _ in paths)
    if clashes := list(dict.fromkeys(source for path, source in paths if uses[str(path).casefold()] > 1)):
        raise DataError(f"These would share a result's name; dehaze them apart:\n{listing(clashes)}")
    existing = [path for path, _ in paths if path.exists()]
    files = (job.source for job in jobs if existing and isinstance(job.source, Path) and job.source.exists())
    originals = {_identity(path) for path in files}
    if endangered := [path for path in existing if _identity(path) in originals]:
        raise DataError(f"Results would replace these inputs; choose another output folder:\n{listing(endangered)}")


def _identity(path: Path) -> object:
    """The same for all names of a file, also where the file system ignores letter case."""
    status = path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()


def _colliding(names: Mapping[Source, Path]) -> list[Source]:
    """Letter case is ignored, as it is by the file systems of Windows and macOS."""
    uses = Counter(str(name).casefold() for name in names.values())
    return [source for source, name in names.items() if uses[str(name).casefold()] > 1]
