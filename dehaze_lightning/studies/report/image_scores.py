"""Each test image's scores, as a run stored them."""

import csv
import math
from dataclasses import dataclass

import numpy as np

from dehaze_lightning.errors import DataError
from dehaze_lightning.metrics.measures import measures_of
from dehaze_lightning.storage import read_document
from dehaze_lightning.studies.report.findings import REMAKING, Findings, Scored
from dehaze_lightning.training.run_folder import RunFolder


@dataclass(frozen=True)
class ImageScores:
    names: tuple[str, ...]  # sorted
    scenes: np.ndarray  # each image's scene, numbered from 0
    values: dict[str, np.ndarray]  # by measure


def read_image_scores(findings: Findings, scored: Scored) -> ImageScores | None:
    """Nothing if the file is damaged, which `findings` then notes."""
    folder = RunFolder(scored.folder)
    with findings.noting_damage(folder.scores, REMAKING):
        with folder.scores.open(newline="", encoding="utf-8-sig") as file:
            header, *lines = csv.reader(file)
        columns = dict(zip(header, zip(*lines, strict=True), strict=True))
        values = {name: np.array(columns[name], float) for name in measures_of(scored.summary)}
        agree = (math.isclose(each.mean(), scored.summary[name], abs_tol=1e-6) for name, each in values.items())
        if len(lines) != scored.summary["count"] or not all(agree):
            raise DataError("It does not add up to the scores in the run's result")
        scenes = columns.get("scene")
        if scenes is None:
            with findings.noting_damage(folder.split, REMAKING):
                scenes = _scenes_in_split(folder, columns["image"])
        if scenes is not None:
            order = np.argsort(columns["image"], kind="stable")
            return ImageScores(
                tuple(sorted(columns["image"])),
                np.unique(scenes, return_inverse=True)[1][order],
                {name: each[order] for name, each in values.items()},
            )
    return None


def _scenes_in_split(folder: RunFolder, images: tuple[str, ...]) -> tuple[str, ...]:
    """For runs from before scores.csv had a column of scenes. A CSV file puts an apostrophe before some names."""
    split = read_document(folder.split) or {}
    scenes = {entry["image"].lstrip("'"): entry["scene"] for entry in split["test"] or split["train"]}
    return tuple(scenes[image.lstrip("'")] for image in images)
