"""Scoring on pairs, beside the hazy input's own score."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from dehaze_lightning.data.cache import LatestPair
from dehaze_lightning.data.pairs import Pair
from dehaze_lightning.errors import DataError
from dehaze_lightning.images.pixels import FLOAT32, to_depth, to_image, to_tensor
from dehaze_lightning.images.sheets import Picture
from dehaze_lightning.inference.dehazer import Dehazer
from dehaze_lightning.metrics.appearance import ciede2000, haze_level
from dehaze_lightning.metrics.measures import EXTRA_MEASURES, Measure, beside, measures_of
from dehaze_lightning.metrics.own_metrics import check_metrics, describe_metrics, image_values
from dehaze_lightning.metrics.protocols import Protocol, Scores, find_protocol
from dehaze_lightning.storage import csv_text, read_document, write_text
from dehaze_lightning.terminal import counted, with_progress

if TYPE_CHECKING:
    from torchmetrics import Metric

_WHOLE_MEGAPIXELS = 25  # memory grows with the area of an image that is not tiled

Restorer = Callable[[Pair, np.ndarray], Tensor]  # from a pair's hazy image to what is scored
Measures = dict[str, float]


@dataclass(frozen=True)
class Evaluation:
    protocol: str  # with how the outputs were made, if not whole: `standard+tiled512`
    names: list[str]
    dehazed: list[Measures]
    hazy: list[Measures]
    pictures: list[Picture]  # hazy, dehazed and clear, for a few pairs
    scenes: list[str] = field(default_factory=list)  # empty if the images have no clear versions
    extra_measures: Mapping[str, Measure] = field(default_factory=dict)

    def summary(self) -> dict[str, Any]:
        """The mean of each measure. One that is not finite for every image has no mean, and is listed as undefined."""
        rows = self.dehazed + self.hazy
        undefined = [key for key in rows[0] if not all(math.isfinite(row[key]) for row in rows)]
        dehazed, hazy = (
            {key: fmean(row[key] for row in side) for key in side[0] if key not in undefined}
            for side in (self.dehazed, self.hazy)
        )
        summary = {**dehazed, "count": len(self.names), "protocol": self.protocol, "hazy_input": hazy}
        if self.extra_measures:
            summary[EXTRA_MEASURES] = {name: measure._asdict() for name, measure in self.extra_measures.items()}
        if undefined:
            summary["undefined"] = undefined
        return summary

    def per_image(self) -> list[dict[str, object]]:
        return [
            {"image": name, **{key: value if math.isfinite(value) else None for key, value in beside(*both).items()}}
            for name, *both in zip(self.names, self.dehazed, self.hazy, strict=True)
        ]

    def write_csv(self, path: Path) -> None:
        rows = [row | {"protocol": self.protocol} for row in self.per_image()]
        if self.scenes:
            rows = [row | {"scene": scene} for row, scene in zip(rows, self.scenes, strict=True)]
        write_text(path, csv_text([rows[0].keys(), *(row.values() for row in rows)]))


def check_sizes(pairs: Sequence[Pair]) -> None:
    for pair in pairs:
        height, width = pair.size
        if height * width > _WHOLE_MEGAPIXELS * 10**6:
            raise DataError(
                f"{pair.name}: {width}x{height} is over the limit of {_WHOLE_MEGAPIXELS} megapixels for scoring a "
                "whole image. Use data.tiles in training, or --tile in eval."
            )


def manner(dehazer: Dehazer) -> str:
    """What the protocol's name gains if images are not dehazed whole."""
    return "+fast" if dehazer.fast else f"+tiled{dehazer.tile}" if dehazer.tile else ""


def restorer(dehazer: Dehazer) -> Restorer:
    """Always in fp32, and whole unless the dehazer was told otherwise."""
    if manner(dehazer):
        return lambda _, hazy: to_tensor(dehazer(to_depth(hazy, FLOAT32))).to(dehazer.device)
    return lambda _, hazy: dehazer.run(to_tensor(hazy)[None])[0]


def evaluate(
    restore: Restorer,
    pairs: Sequence[Pair],
    protocol: Protocol,
    *,
    pictures: int = 0,
    made: str = "",
    metrics: Mapping[str, Metric] | None = None,
) -> Evaluation:
    """Score each output and each hazy input alone, with the usual measures and with each of `metrics`."""
    check_metrics(metrics := metrics or {})
    names, scenes = [pair.name for pair in pairs], [pair.scene for pair in pairs]
    evaluation = Evaluation(protocol.name + made, names, [], [], [], scenes, describe_metrics(metrics))
    pictured = {index * len(pairs) // pictures for index in range(pictures)}
    read = LatestPair()
    for index, pair in enumerate(with_progress(pairs, "Scoring", len(pairs))):
        images = pair.whole(read)
        output = restore(pair, images[0])
        hazy, clear = (to_tensor(image).to(output.device) for image in images)
        before, after = (protocol.score(image, clear) for image in (hazy, output))
        with ThreadPoolExecutor(2) as pool:  # CIEDE2000 is most of a small model's time, and uses one core
            looks = list(pool.map(_appearance, [protocol.prepare(image)[0] for image in (hazy, output)], [clear] * 2))
        for look, image in zip(looks, (hazy, output), strict=True) if metrics else ():
            look |= image_values(metrics, protocol.prepare(image)[0], protocol.prepare(clear)[0])
        evaluation.hazy.append(before._asdict() | looks[0])
        evaluation.dehazed.append(after._asdict() | looks[1])
        if index in pictured:
            evaluation.pictures.append(before_and_after(pair.name, hazy, output, clear, before, after))
    return evaluation


def _appearance(image: Tensor, clear: Tensor) -> Measures:
    return {"ciede2000": ciede2000(image, clear), "haze": haze_level(image)}


def before_and_after(name: str, hazy: Tensor, output: Tensor, clear: Tensor, before: Scores, after: Scores) -> Picture:
    images = {"hazy": to_image(hazy), "dehazed": to_image(output), "clear": to_image(clear)}
    captions = {"hazy": f"hazy, {before.psnr:.2f} dB", "dehazed": f"dehazed, {after.psnr:.2f} dB", "clear": "clear"}
    return Picture.of(name, images, guide="clear", captions=captions)


def describe_scores(summary: Mapping[str, Any]) -> str:
    """An `Evaluation.summary` for the terminal."""

    def line(measures: Mapping[str, float]) -> str:
        shown = (each.shown(measures[key]) for key, each in measures_of(summary).items())
        return ", ".join(shown)

    hazy, name = summary["hazy_input"], summary["protocol"]
    gain = f"  ({summary['psnr'] - hazy['psnr']:+.2f} dB)" if "psnr" in summary else ""
    method = find_protocol(name.partition("+")[0]).description if gain else "dark channel over airlight, from 0 to 1"
    undefined = ", ".join(summary.get("undefined", ()))
    return (
        f"  dehazed     {line(summary)}{gain}\n"
        f"  hazy input  {line(hazy)}\n"
        f"  protocol    {name}: {method}; mean of {counted(summary['count'], 'image')}"
    ) + (f"\n  no mean     {undefined}: infinite or not a number for some images" if undefined else "")


def count_trained_on(model: str, pairs: Sequence[Pair]) -> int:
    """How many of `pairs` a model was trained on, if it still lies in its run folder."""
    path = Path(model).expanduser()
    folder = path.parent.parent if path.parent.name == "checkpoints" else path.parent if path.is_file() else path
    split = read_document(folder / "split.json") or {"train": []}
    trained = {entry["content"] for entry in split["train"]}
    return sum(pair.content in trained for pair in pairs)
