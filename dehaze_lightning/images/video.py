"""Reading a video file's frames."""

from collections.abc import Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import av
import numpy as np

from dehaze_lightning.errors import DataError

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".flv", ".mpg", ".mpeg", ".ts", ".mts")


def is_video_name(name: str) -> bool:
    return not name.startswith(".") and name.lower().endswith(VIDEO_SUFFIXES)


@dataclass(frozen=True)
class Video:
    path: Path
    length: int  # in frames
    rate: float  # frames a second, on average

    @classmethod
    def open(cls, path: Path) -> Self:
        """Counts packets, because many containers state no length or a wrong one."""
        with _opened(path) as container:
            stream = container.streams.video[0]
            length = sum(1 for packet in container.demux(stream) if packet.size and not packet.is_discard)
            return cls(path, length, float(stream.average_rate or stream.guessed_rate or 25))

    def frames(self, wanted: Container[int]) -> Iterator[tuple[int, np.ndarray]]:
        """The frames with these numbers, upright, as RGB."""
        with _opened(self.path) as container:
            container.streams.video[0].thread_type = "AUTO"
            for number, frame in enumerate(container.decode(video=0)):
                if number in wanted:
                    yield (
                        number,
                        np.ascontiguousarray(np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))),
                    )


@contextmanager
def _opened(path: Path) -> Iterator[av.container.InputContainer]:
    try:
        # An absolute path, because FFmpeg would take the `cam` of `cam:1.mp4` for a protocol.
        with av.open(str(path.absolute())) as container:
            if not container.streams.video:
                raise DataError(f"{path} holds no video")
            yield container
    except av.FFmpegError as error:
        raise DataError(f"{path} cannot be read as a video: {error.strerror}") from error
