"""Studies of any size, written as training would store them but with made-up scores, so that nothing is trained."""

import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dehaze_lightning.storage import csv_text
from dehaze_lightning.studies.study import Cell, Study
from dehaze_lightning.training.run_folder import RunFolder

# For each measure: its value at 20 dB, and its change with each dB more.
_MEASURES = {"psnr": (20, 1), "ssim": (0.8, 0.01), "mse": (650, -40), "ciede2000": (8, -0.3), "haze": (0.3, -0.004)}


def write_study(
    folder: Path,
    like: Cell,
    rows: Sequence[tuple[Mapping[str, Any], Sequence[float]]],
    *,
    images: int = 6,
    steps: int = 200,
) -> Study:
    """Each row is the settings in which it differs from the finished run `like`, and its PSNR for each seed."""
    rng, cells = np.random.default_rng(0), []
    for number, (settings, by_seed) in enumerate(rows):
        network = like.network | {key[6:]: value for key, value in settings.items() if key.startswith("model.")}
        for seed, psnr in enumerate(by_seed):
            name = f"row{number}-seed{seed}"
            cell = replace(like, id=name, folder=folder / "runs" / name, seed=seed, network=network)
            cells.append(replace(cell, settings=like.settings | dict(settings)))
            shutil.copytree(like.folder, cell.folder, ignore=shutil.ignore_patterns("checkpoints"))
            run = RunFolder(cell.folder)
            result = json.loads(run.result.read_bytes()) | {"id": name, "seed": seed}
            result |= dict.fromkeys(("steps", "planned_steps", "best_step"), steps)
            result["test"] |= write_scores(run.scores, psnr, images, rng)
            run.result.write_text(json.dumps(result))
            _write_curves(run.metrics, psnr, steps, rng)
    study = Study(folder, cells, list(dict.fromkeys(key for settings, _ in rows for key in settings)))
    study.write()
    return study


def write_scores(path: Path, psnr: float, images: int, rng: np.random.Generator) -> dict[str, float]:
    """Two images make a scene. Returns the means and the count, as a result holds them."""
    spread = rng.normal(0, 0.5, images)
    each = psnr + spread - spread.mean()
    values = {key: level + slope * (each - 20) for key, (level, slope) in _MEASURES.items()}
    lines = zip(range(images), (index // 2 for index in range(images)), *values.values(), strict=True)
    path.write_text(csv_text([["image", "scene", *values], *lines]))
    return {key: float(column.mean()) for key, column in values.items()} | {"count": images}


def _write_curves(path: Path, psnr: float, steps: int, rng: np.random.Generator) -> None:
    logged = np.arange(10, steps + 1, 10)
    left = np.exp(-5 * logged / steps)
    losses = 0.05 + 0.1 * left + rng.normal(0, 0.003, len(logged))
    lines = [
        (step, loss, psnr - 5 * rest if step % (steps // 10) == 0 else "")
        for step, loss, rest in zip(logged, losses, left, strict=True)
    ]
    path.write_text(csv_text([["step", "train/loss", "val/psnr"], *lines]))
