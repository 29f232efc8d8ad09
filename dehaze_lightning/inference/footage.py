"""Dehazing a video file or stream, a frame at a time."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain, takewhile
from pathlib import Path

import numpy as np

from dehaze_lightning.distributed.processes import Interrupted, noting_signals
from dehaze_lightning.errors import DataError
from dehaze_lightning.images.read_ahead import ReadAhead
from dehaze_lightning.images.recording import Frame, Recording
from dehaze_lightning.images.sound import Sound
from dehaze_lightning.images.video_look import Look
from dehaze_lightning.images.video_writer import CONTAINERS, VideoWriter, partial_name
from dehaze_lightning.inference.dehazer import Dehazer
from dehaze_lightning.inference.jobs import Job, file_fault
from dehaze_lightning.inference.marks import Mark, Options
from dehaze_lightning.inference.steadying import SteadyDehazer
from dehaze_lightning.terminal import counted, progress_bar, say

_MOST_EARLY_SOUND = 10_000  # packets kept while waiting for the first frame
_MOST_PENDING = 4  # frames and packets that are yet to be written


def dehaze_video(job: Job, dehazer: Dehazer, options: Options, method: str) -> str | None:
    """Returns what went wrong, if anything. Whatever was done by then is kept, under the partial name."""
    writers: list[VideoWriter] = []
    fault = None
    with noting_signals() as signals:
        try:
            try:
                _dehaze(job, dehazer, options, Mark.of(job.source, method), writers, signals)
            except Exception as error:
                fault = file_fault(job, error)
            for writer in writers:
                writer.close(finished=not (fault or signals))
        except (DataError, OSError) as error:
            fault = file_fault(job, error)
    partial = partial_name(job.result)
    kept = f" What was done is in {partial}" if writers and partial.exists() else ""
    if signals:
        say(f"Stopped.{kept}")
        raise Interrupted(128 + signals[0])
    return fault and f"{fault.removesuffix('.')}.{kept}"


def _dehaze(
    job: Job, dehazer: Dehazer, options: Options, mark: Mark, writers: list[VideoWriter], signals: Sequence[int]
) -> None:
    """The writers are added to the caller's list, so that they get closed however this ends."""
    dehaze: Callable[[np.ndarray], np.ndarray] = SteadyDehazer(dehazer) if options.steady else dehazer
    recording = Recording(job.source, CONTAINERS[job.result.suffix.lower()], wait=options.wait)
    items = recording.read()
    first, early_sound = _first_frame(takewhile(lambda _: not signals, items))
    if first is None:
        raise DataError(f"{job.source} has no frame that can be decoded")
    look, length = Look.of(first.picture, recording.video), recording.video.frames
    if any(each.is_alpha for each in first.picture.format.components):
        say(f"{job.source}: the result leaves out its alpha, which H.264 cannot hold.")
    # Converted before the reading thread starts, because two threads must not use the converter at once.
    opening = replace(first, picture=look.in_rgb(first.picture))
    hazy = look.pixels(opening.picture)
    for path, image in zip(job.results, job.images(hazy, hazy), strict=True):
        settings = {"fast": dehazer.fast, "tags": options.keep_tags}
        writers.append(VideoWriter(path, recording, look, image.shape[:2], mark=str(mark), **settings))
    dehazer.engine.expect(length)
    with ExitStack() as stack:
        # The reading thread also converts the frames, unless they may yet be dropped.
        ahead = items if recording.is_live else (_in_rgb(item, look) for item in items)
        queue = stack.enter_context(ReadAhead(ahead, recording.stopping, is_live=recording.is_live))
        stack.callback(_say_dropped, job, queue)
        advance = stack.enter_context(progress_bar(str(job.source), length or None))
        soon = stack.enter_context(_in_background())
        for item in chain([opening], early_sound, queue.until(lambda: signals)):
            if isinstance(item, Sound):
                for writer in writers:
                    soon(writer.write_sound, item)
                continue
            hazy = look.pixels(item.picture)
            for writer, image in zip(writers, job.images(hazy, dehaze(hazy)), strict=True):
                soon(writer.write, image, item)
            advance()
    if not signals:
        _check_whole(recording)


def _in_rgb(item: Frame | Sound, look: Look) -> Frame | Sound:
    return replace(item, picture=look.in_rgb(item.picture)) if isinstance(item, Frame) else item


@contextmanager
def _in_background() -> Iterator[Callable[..., None]]:
    """Gives a function that has calls made in order by another thread, so that writing overlaps with dehazing."""
    pending: deque[Future[None]] = deque()

    def soon(function: Callable[..., None], *arguments: object) -> None:
        pending.append(pool.submit(function, *arguments))
        if len(pending) > _MOST_PENDING:
            pending.popleft().result()

    with ThreadPoolExecutor(1) as pool:
        yield soon
    for each in pending:
        each.result()


def _first_frame(items: Iterator[Frame | Sound]) -> tuple[Frame | None, Sequence[Sound]]:
    """With the sound that came before it."""
    sound: deque[Sound] = deque(maxlen=_MOST_EARLY_SOUND)
    for item in items:
        if isinstance(item, Frame):
            return item, sound
        sound.append(item)
    return None, sound


def _say_dropped(job: Job, queue: ReadAhead) -> None:
    if queue.dropped:
        say(f"{job.source}: dropped {counted(queue.dropped, 'frame')} to keep up. --fast would drop fewer.")


def _check_whole(recording: Recording) -> None:
    """A stream is expected to have bad packets. In a file they are an error."""
    frames = counted(recording.damaged, "frame")
    if recording.is_cut_short or (recording.damaged and isinstance(recording.source, Path)):
        cause = "it ends too soon" if recording.is_cut_short else f"{frames} lost or spoilt"
        raise DataError(f"{recording.source} is damaged or cut short: {cause}")
    if recording.damaged:
        say(f"{recording.source}: {frames} came damaged or not at all.")
