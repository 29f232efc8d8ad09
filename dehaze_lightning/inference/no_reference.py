"""Measuring haze before and after, on photographs and footage that have no clear image."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dehaze_lightning.images.files import read_image
from dehaze_lightning.images.video import Video
from dehaze_lightning.inference.dehazer import Dehazer
from dehaze_lightning.inference.evaluation import Evaluation
from dehaze_lightning.inference.fields import preview
from dehaze_lightning.inference.jobs import gather, is_video
from dehaze_lightning.inference.restoring import manner
from dehaze_lightning.metrics.appearance import haze_level
from dehaze_lightning.terminal import with_progress

_MOST_SIDE = 2048  # well above the size at which haze is measured: a dark channel rises as detail is lost


def haze_of(image: np.ndarray) -> float:
    """The `haze` measure, without holding a large photograph in floating point."""
    return haze_level(preview(image, _MOST_SIDE)[0])


def measure_haze(dehazer: Dehazer, place: Path) -> Evaluation:
    """Of what `predict` would write. Videos give a frame a second."""
    evaluation = Evaluation("no_reference" + manner(dehazer), [], [], [], [])
    found = gather([str(place)])
    for source, (_, name) in with_progress(found.items(), "Measuring haze", len(found)):
        assert isinstance(source, Path)
        for label, image in _images(source, name.as_posix()):
            evaluation.names.append(label)
            evaluation.hazy.append({"haze": haze_of(image)})
            evaluation.dehazed.append({"haze": haze_of(dehazer(image))})
    return evaluation


def _images(path: Path, name: str) -> Iterator[tuple[str, np.ndarray]]:
    if not is_video(path):
        yield name, read_image(path)
        return
    video = Video.open(path)
    for number, frame in video.frames(range(0, video.length, max(1, round(video.rate)))):
        yield f"{name}#{number}", frame
