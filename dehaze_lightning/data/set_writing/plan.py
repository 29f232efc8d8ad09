"""Choosing which photographs and frames go into which part of a synthetic set."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path, PurePosixPath

import numpy as np

from dehaze_lightning.data.clear_images import ClearImage, check_clear_images, find_clear_images
from dehaze_lightning.data.folders.names import folder_part
from dehaze_lightning.data.splits import SplitRule
from dehaze_lightning.errors import ConfigError, DataError
from dehaze_lightning.images.files import is_image_name, read_image, walk
from dehaze_lightning.images.video import Video, is_video_name

_FEWEST_FRAMES = 40  # a short video is sampled more often than once a second, to give this many
_HELD_OUT, _GAP = 0.1, 0.05  # shares of a video that is split by time


@dataclass(frozen=True)
class Source:
    """A photograph, or one frame of a video."""

    name: str
    scene: str
    origin: ClearImage | Video
    frame: int = 0


def gather(inputs: Sequence[Path], *, every: float | None, depth: Path | None, depth_bright: str) -> list[Source]:
    photos: dict[str, Path] = {}
    videos: dict[str, Path] = {}
    for path in inputs:
        prefix = f"{path.resolve().name}/" if len(inputs) > 1 else ""
        if path.is_dir():
            found = find_clear_images(path, depth)
            clips = [folder / name for folder, names in walk(path) for name in names if is_video_name(name)]
            found |= {clip.relative_to(path).as_posix(): clip for clip in clips}
            found = {prefix + name: file for name, file in found.items()}
        else:
            found = {path.name: path} if path.exists() else {}
        if not found:
            raise DataError(f"{path} holds no images or videos." if path.exists() else f"{path} does not exist.")
        for name, file in found.items():
            group = photos if is_image_name(file.name) else videos
            group[name if name not in group else file.as_posix()] = file
    if videos and depth is not None:
        raise ConfigError("Depth maps can be given for photographs, but not for videos.")
    images = check_clear_images(photos, scenes={}, depth=depth, depth_bright=depth_bright)
    sources = [Source(image.name, image.scene, image) for image in images]
    for name, path in videos.items():
        video = Video.open(path)
        stride = round(every * video.rate) if every else min(round(video.rate), video.length // _FEWEST_FRAMES)
        sources += [Source(name, name, video, frame) for frame in range(0, video.length, max(1, stride))]
    if not sources:
        raise DataError("The videos have no frames.")
    return sources


def split_sources(sources: Sequence[Source]) -> tuple[dict[str, list[Source]], list[str]]:
    """The sources of each part, and notes on how they were divided."""
    given: dict[str, list[Source]] = {}
    for source in sources:
        given.setdefault(folder_part(PurePosixPath(source.name).parent) or "train", []).append(source)
    parts, notes = SplitRule().divide(given)
    if parts["test"] or not any(isinstance(source.origin, Video) for source in sources):
        return parts, notes
    return _split_by_time(sources)


def _split_by_time(sources: Sequence[Source]) -> tuple[dict[str, list[Source]], list[str]]:
    """Train on the start of each video and test on its end, leaving out the frames between blocks."""
    parts: dict[str, list[Source]] = {"train": [], "val": [], "test": []}
    for _, group in groupby(sources, key=lambda source: source.name):
        frames = list(group)
        held, gap = max(1, round(_HELD_OUT * len(frames))), max(1, round(_GAP * len(frames)))
        train_end = len(frames) - 2 * (held + gap)
        blocks = {"train": frames[:train_end], "val": frames[train_end + gap :][:held], "test": frames[-held:]}
        for part, block in (blocks if train_end > 0 else {"train": frames}).items():
            parts[part] += [replace(source, scene=f"{source.scene} ({part} block)") for source in block]
    if not parts["test"]:
        raise DataError("A split by time needs 5 frames or more from one video. Give a smaller --every.")
    return parts, ["There are too few videos to keep each whole, so they are split by time, with gaps between parts."]


def read_sources(sources: Sequence[Source]) -> Iterator[tuple[Source, Callable[[], np.ndarray]]]:
    """Each source with a function that gives its pixels. A video is decoded once, in order, as this is iterated."""
    videos: dict[Video, dict[int, Source]] = {}
    for source in sources:
        if isinstance(source.origin, Video):
            videos.setdefault(source.origin, {})[source.frame] = source
        else:
            yield source, partial(read_image, source.origin.path)
    for video, wanted in videos.items():
        for number, pixels in video.frames(wanted):
            yield wanted.pop(number), pixels.view
        if wanted:
            raise DataError(f"{video.path} is damaged: some of its frames cannot be decoded")
