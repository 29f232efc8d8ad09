"""Dehazing a video file or stream, a frame at a time."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from dehaze_lightning.distributed.processes import Interrupted, noting_signals
from dehaze_lightning.errors import DataError
from dehaze_lightning.images.video import Stream, opened, rgb_format, upright
from dehaze_lightning.images.video_writer import VideoWriter, partial_name
from dehaze_lightning.inference.dehazer import Dehazer
from dehaze_lightning.inference.jobs import Job
from dehaze_lightning.inference.steadying import SteadyDehazer
from dehaze_lightning.terminal import counted, progress_bar, say

_MOST_EARLY_SOUND = 10_000  # packets kept while waiting for the first frame


def dehaze_video(job: Job, dehazer: Dehazer, *, steady: bool) -> None:
    dehaze: Callable[[np.ndarray], np.ndarray] = SteadyDehazer(dehazer) if steady else dehazer
    writers: list[VideoWriter] = []
    early_sound: list[av.Packet] = []
    reformatter, time, finished = VideoReformatter(), None, False
    with opened(job.source) as container, noting_signals() as signals, ExitStack() as stack:
        video = container.streams.video[0]
        usual = round(1 / ((video.guessed_rate or video.average_rate or 25) * (video.time_base or 1)))
        advance = stack.enter_context(progress_bar(str(job.source), video.frames or None))
        for item in _frames_and_sound(container, job.source):
            if signals:
                break
            if isinstance(item, av.Packet):
                early_sound = [*early_sound[-_MOST_EARLY_SOUND:], item]
            else:
                if not writers:
                    first = item
                    writers = [VideoWriter(path, container, first, fast=dehazer.fast) for path in job.results]
                    for writer in writers:
                        stack.callback(lambda writer=writer: writer.close(finished=finished))  # type: ignore[misc]
                    dehazer.engine.expect(video.frames)
                # At the first frame's size, because a stream may change its own.
                hazy = upright(reformatter.reformat(item, first.width, first.height, rgb_format(first)), first)
                clear, time = dehaze(hazy), _next_time(item.best_effort_timestamp, time, usual)
                for writer, image in zip(writers, job.images(hazy, clear), strict=True):
                    writer.write(image, time, item.duration or usual)
                advance()
            while writers and early_sound:
                packet = early_sound.pop(0)
                for writer in writers:
                    writer.copy(packet, packet.stream.index)
        if signals:
            say(f"Stopped. What was done is in {partial_name(job.result)}" if writers else "Stopped.")
            raise Interrupted(128 + signals[0])
        if not writers:
            raise DataError(f"{job.source} has no frame that can be decoded")
        finished = True


def _next_time(stated: int | None, previous: int | None, usual: int) -> int:
    """A bare stream has no timestamps, and a camera's can jump backwards."""
    if previous is None:
        return stated or 0
    return stated if stated is not None and stated > previous else previous + (usual if stated is None else 1)


def _frames_and_sound(
    container: av.container.InputContainer, source: Path | Stream
) -> Iterator[av.VideoFrame | av.Packet]:
    """A live stream is expected to have bad packets. A file with any is an error, once the rest has been given."""
    video, bad, read = container.streams.video[0], 0, 0
    for packet in container.demux(video, *container.streams.audio):
        if packet.stream.type == "audio":
            yield from [packet] if packet.size and packet.dts is not None else ()
            continue
        read += bool(packet.size)
        try:
            yield from video.decode(packet)
        except av.InvalidDataError:
            bad += 1
    if "mp4" in container.format.name:  # the one container whose count of frames can be trusted
        bad += max(0, video.frames - read) * (not read or video.index_entries[-1].pos >= (container.size or 0))
    if bad and isinstance(source, Path):
        raise DataError(f"{source} is damaged or cut short: {counted(bad, 'frame')} lost. The result stays .partial.")
    if bad:
        say(f"{source}: skipped {counted(bad, 'damaged frame')}.")
