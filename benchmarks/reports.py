"""`dehaze report` on a large stored study."""

from functools import partial
from itertools import product

import numpy as np

from benchmarks.harness import Setup, Timing, command, race, run_dehaze
from benchmarks.inputs import write_pairs


def large_study(setup: Setup) -> list[Timing]:
    """40 rows of 4 networks with 5 seeds, each with 500 test images and 20,000 steps. The first report times them."""
    from benchmarks.stored_studies import write_study
    from dehaze_lightning.studies.study import Study

    root, run = write_pairs(setup.folder / "report-pairs", 40, 460, 620), setup.folder / "report-run"
    settings = ["model=gunet_nano", "data=folder", f"data.root={root}", "logger=csv", "trainer.max_steps=1"]
    run_dehaze(["train", *settings, f"run_dir={run}"])
    rng = np.random.default_rng(0)
    rows = [
        ({"model.width": width, "loss": loss, "recipe.lr": lr / 1000}, rng.normal(24 + width / 20, 0.2, 5).tolist())
        for width, loss, lr in product((8, 12, 16, 24), ("l1", "fusion"), range(1, 6))
    ]
    study = write_study(setup.folder / "200-cells", Study.open([run]).cells[0], rows, images=500, steps=20_000)
    return race({"200 cells": partial(command, "report", study.folder)}, setup.rounds)
