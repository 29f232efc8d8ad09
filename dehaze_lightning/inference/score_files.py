"""The files that hold an evaluation's details. A run's folder has them, and so does each entry of the score cache."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dehaze_lightning.images.files import write_png
from dehaze_lightning.images.sheets import Picture, comparison_sheet
from dehaze_lightning.inference.evaluation import Evaluation
from dehaze_lightning.storage import FORMAT_VERSION, write_json

PICTURED_PAIRS = 4


def write_score_files(evaluation: Evaluation, folder: Path) -> np.ndarray:
    """Write scores.csv, comparison.png and samples/. Returns the comparison's pixels."""
    evaluation.write_csv(folder / "scores.csv")
    write_png(folder / "comparison.png", sheet := comparison_sheet(evaluation.pictures))
    write_samples(folder / "samples", evaluation.pictures)
    return sheet


def write_samples(folder: Path, pictures: Sequence[Picture]) -> None:
    """For reports, which then need neither the data nor the model."""
    for number, picture in enumerate(pictures):
        for role in picture.overviews:
            write_png(folder / f"{number}-{role}.png", picture.overviews[role])
            write_png(folder / f"{number}-{role}-close.png", picture.close_ups[role])
    index = [{"name": picture.name, "window": picture.window, "captions": picture.captions} for picture in pictures]
    write_json(folder / "index.json", {"format_version": FORMAT_VERSION, "samples": index})
