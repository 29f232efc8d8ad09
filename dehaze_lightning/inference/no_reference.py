"""Measuring haze before and after, on photographs and footage that have no clear image."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dehaze_lightning.errors import ConfigError
from dehaze_lightning.images.files import read_image
from dehaze_lightning.images.video import Video
from dehaze_lightning.inference.dehazer import Dehazer
from dehaze_lightning.inference.evaluation import Evaluation
from dehaze_lightning.inference.fields import preview
from dehaze_lightning.inference.jobs import gather, is_video
from dehaze_lightning.inference.restoring import manner
from dehaze_lightning.metrics.appearance import haze_level
from dehaze_lightning.metrics.own_metrics import describe_metrics, image_values, needs_clear
from dehaze_lightning.metrics.strips import as_pixels
from dehaze_lightning.terminal import with_progress

if TYPE_CHECKING:
    from torchmetrics import Metric

_MOST_SIDE = 2048  # well above the size at which haze is measured: a dark channel rises as detail is lost


def haze_of(image: np.ndarray) -> float:
    """The `haze` measure, without holding a large photograph in floating point."""
    return haze_level(preview(image, _MOST_SIDE)[0])


def measure_haze(dehazer: Dehazer, place: Path, metrics: Mapping[str, Metric] | None = None) -> Evaluation:
    """The haze, and any `metrics`, in the input and in the model's result. Videos give a frame a second."""
    metrics = metrics or {}
    if paired := [name for name, metric in metrics.items() if needs_clear(metric)]:
        raise ConfigError(f"--no-reference cannot measure {', '.join(paired)}: that needs a clear image.")

    def measured(image: np.ndarray) -> dict[str, float]:
        extra = image_values(metrics, as_pixels(image, dehazer.device), None) if metrics else {}
        return {"haze": haze_of(image), **extra}

    evaluation = Evaluation("no_reference" + manner(dehazer), [], [], [], [], [], describe_metrics(metrics))
    found = gather([str(place)])
    for source, (_, name) in with_progress(found.items(), "Measuring haze", len(found)):
        assert isinstance(source, Path)
        for label, image in _images(source, name.as_posix()):
            evaluation.names.append(label)
            evaluation.hazy.append(measured(image))
            evaluation.dehazed.append(measured(dehazer.as_trained(image)))
    return evaluation


def _images(path: Path, name: str) -> Iterator[tuple[str, np.ndarray]]:
    if not is_video(path):
        yield name, read_image(path)
        return
    video = Video.open(path)
    for number, frame in video.frames(range(0, video.length, max(1, round(video.rate)))):
        yield f"{name}#{number}", frame
