"""Telling whether a video file was read whole. FFmpeg reads past most damage, and stops at a cut as at an end."""

from collections import deque
from fractions import Fraction

import av

from dehaze_lightning.images.timeline import LEAP, decoding_time

_NEARBY = 4  # packets
_LARGEST_HEADER = 1024  # bytes between two of Matroska's packets
_SLACK = 0.25  # seconds by which a stated length may be wrong


class DamageWatch:
    """It is shown every packet of the container, with the source's own timestamps.

    Neither a gap in time nor a break in the data is damage by itself: frame rates vary, and whole recordings get joined
    end to end. Together they are, unless the clock has been reset.
    """

    def __init__(self, container: av.container.InputContainer, video: av.VideoStream) -> None:
        self.container, self.video = container, video
        self.lost = 0  # frames
        self._formats = set(container.format.name.split(","))
        self._recent: deque[tuple[bool, Fraction]] = deque(maxlen=_NEARBY)  # a break in the data; the step in time
        self._time: Fraction | None = None
        self._count, self._end, self._place, self._is_broken = 0, Fraction(0), 0, False

    def see(self, packet: av.Packet) -> None:
        if packet.pts is not None:
            self._end = max(self._end, (packet.pts + (packet.duration or 0)) * packet.time_base)
        if "matroska" in self._formats and packet.pos:
            self._is_broken |= bool(self._place) and packet.pos - self._place > _LARGEST_HEADER
            self._place = max(self._place, packet.pos) + packet.size
        if packet.stream.index != self.video.index:
            return
        time = decoding_time(packet)
        step = Fraction(0) if time is None or self._time is None else time - self._time
        is_joined = step > LEAP and packet.is_keyframe and "mpegts" in self._formats
        self._recent.append((self._is_broken or packet.is_corrupt, Fraction(0) if is_joined else step))
        self._count, self._time, self._is_broken = self._count + 1, time, False
        steps = [step for _, step in self._recent]
        missed = round(max(steps) * (self.video.guessed_rate or 25)) - 1
        if missed > 0 and min(steps) >= 0 and any(is_broken for is_broken, _ in self._recent):
            self.lost += missed
            self._recent.clear()

    def is_cut_short(self) -> bool:
        """Ask this at the end of the file."""
        video, size = self.video, self.container.size or 0
        if not self._recent:
            return False
        if self._recent[-1][0]:
            return True
        if "mp4" in self._formats:
            entries = video.index_entries
            return size > 0 and len(entries) > 0 and entries[-1].pos + entries[-1].size > size
        if "avi" in self._formats:  # Its clock counts frames, also the empty ones that repeat the last.
            expected = video.frames * (video.time_base or 0)
            return len(video.index_entries) <= self._count and self._falls_short(float(expected), self._time or 0)
        if "mpegts" in self._formats and size > 0:
            return all(size % packet_size for packet_size in (188, 192, 204))
        # Where the video stream has a length in these formats, FFmpeg has only guessed it from the bit rate.
        is_stated = "mxf" in self._formats or (self._formats & {"matroska", "flv"} and video.duration is None)
        return bool(is_stated) and self._falls_short((self.container.duration or 0) / av.time_base, self._end)

    def _falls_short(self, expected: float, reached: Fraction | int) -> bool:
        return expected - reached > max(_SLACK, 2 * max(float(step) for _, step in self._recent))
