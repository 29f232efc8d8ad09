import json
import os
import random
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest

from dehaze_lightning.config.composing import compose_config
from tests.helpers import assert_same_run, checkpoint, dehaze, make_stale, result, start, wait_until
from tests.studies.conftest import GRID, grid

posix = pytest.mark.skipif(sys.platform == "win32", reason="signals whole process groups")


def runs(folder="runs"):
    return sorted(path.parent for path in Path(folder).glob("*/result.json"))


def report(study="study"):
    return json.loads(Path(study, "report/report.json").read_bytes())


@posix
def test_a_grid_killed_three_times_gives_the_table_of_one_left_alone(pairs, undisturbed):
    rng = random.Random(0)
    for started, kill in ((1, os.killpg), (3, os.kill), (5, os.killpg)):  # the whole job, or only its first process
        job = start(*grid(pairs, *GRID))
        wait_until(lambda: len(runs()) >= started, job)  # noqa: B023
        time.sleep(rng.uniform(0, 0.8))
        kill(job.pid, signal.SIGKILL)
        assert job.wait() == -signal.SIGKILL
    dehaze(*grid(pairs, *GRID))
    for name in ("report.md", "report.csv"):
        assert Path("study/report", name).read_bytes() == (undisturbed / "study/report" / name).read_bytes()
    for ours, theirs in zip(runs(), runs(undisturbed / "runs"), strict=True):
        assert_same_run(ours, theirs)


def test_the_same_grid_runs_under_ddp(pairs):
    options = ["model=sia_mt_nano", "loss=l1,l2", "data.batch_size=4"]  # It has no BatchNorm, which is per worker.
    for devices in (1, 2):
        dehaze(*grid(pairs, *options, f"trainer.devices={devices}", f"runs_dir={devices}", f"sweep_dir=of{devices}"))
    assert [result(run)["runtime"]["ranks"] for run in runs("2")] == [2, 2]
    alone, together = ([row["psnr"] for row in report(study)["rows"]] for study in ("of1", "of2"))
    assert together == pytest.approx(alone, abs=1e-3)
    assert abs(alone[0] - alone[1]) > 1e-2  # So the tolerance would tell one training from another.


def test_only_what_is_new_or_stale_is_run(pairs, undisturbed):
    shutil.copytree(undisturbed, ".", dirs_exist_ok=True)
    finished = {run: result(run)["finished"] for run in runs()}
    assert "8 cells, 0 to run" in dehaze(*grid(pairs, *GRID)).err
    shared = grid(pairs, *GRID, "attention=none", "loss=l1", "seed=1,2", "sweep_dir=another")
    assert [line.split()[0] for line in dehaze(*shared, "--dry-run").out.splitlines()] == ["finished", "new"]
    assert not Path("another").exists()
    assert "2 cells, 1 to run" in dehaze(*shared).err
    assert len(runs()) == 9
    assert {run: result(run)["finished"] for run in finished} == finished

    make_stale(runs()[0])
    assert "2, stale" in dehaze(*grid(pairs, *GRID)).out
    assert "8 cells, 1 to run" in dehaze(*grid(pairs, *GRID, "rerun=true")).err
    assert len(list(Path("runs").glob("*/archive"))) == 1
    assert not any(row["stale"] for row in report()["rows"])


@pytest.mark.parametrize(
    ("overrides", "messages"),
    [
        (["attention=none,sia", "data.crop=24,64"], ["2 cells, such as [attention=sia", "data.crop=40 or less"]),
        (["loss=l1,l3"], ["There is no loss=l3"]),
        (["seed=0,1", "run_dir=run"], ["cannot share a run_dir"]),
        (["seed=range(1000000000)"], ["more than 10,000 cells"]),
        (["trainer.devices=1,2"], ["the same run as [trainer.devices=1]", "trainer.devices makes no difference"]),
        (["optimizer=sgd", "optimizer.momentum=0.9,-1"], ["Cannot build optimizer: Invalid momentum"]),
    ],
)
def test_the_whole_grid_is_checked_before_anything_starts(pairs, overrides, messages):
    refusal = dehaze(*grid(pairs, *overrides), ok=False).err
    assert [message for message in messages if message not in refusal] == []
    assert list(Path().iterdir()) == []


@posix
def test_failed_cells_are_reported_and_do_not_stop_the_rest(pairs):
    command = grid(pairs, "loss.fuse._target_=tests.training.parts.Fuse", "loss.fuse.blows=exception,kill,never")
    Path("fault").touch()
    failed = dehaze(*command, ok=False)
    assert failed.err.index("ArithmeticError: a <blown> fuse") < failed.err.index("Starting cell 2 of 3")
    assert "2 failed, 1 finished" in failed.err
    assert [cell["status"] for cell in report()["cells"]] == ["failed", "failed", "finished"]
    assert "died with status -9" in failed.out
    assert any("in forward" in path.read_text() for path in Path("study/failures").iterdir())
    Path("fault").unlink()
    assert "3 cells, 2 to run" in dehaze(*command).err
    assert list(Path("study/failures").iterdir()) == []


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_cells_run_side_by_side_with_the_same_result(pairs, undisturbed, launcher):
    dehaze(*grid(pairs, *GRID, "attention=none", "loss=l1", f"hydra/launcher={launcher}"))
    assert len(runs()) == 2
    for run in runs():
        assert result(run)["test"]["psnr"] == pytest.approx(result(undisturbed / run)["test"]["psnr"], abs=1e-3)


@posix
@pytest.mark.parametrize(("launcher", "kill"), [("basic", "killpg"), ("joblib", "kill")])
def test_sigterm_saves_the_running_cells_and_starts_no_more(pairs, launcher, kill):
    options = ["seed=0,1,2", "trainer.max_steps=100000", "trainer.log_every_n_steps=1", f"hydra/launcher={launcher}"]
    at_once = 2 if launcher == "joblib" else 1
    job = start(*grid(pairs, *options, *["hydra.launcher.n_jobs=2"] * (at_once - 1)))
    wait_until(
        lambda: sum(len(path.read_text().splitlines()) > 2 for path in Path().glob("runs/*/metrics.csv")) == at_once,
        job,
    )
    getattr(os, kill)(job.pid, signal.SIGTERM)
    assert job.wait(120) == 143
    assert [result(run)["status"] for run in runs()] == ["interrupted"] * at_once
    assert all(checkpoint(run)["global_step"] >= 2 for run in runs())


STUDIES = {
    "ccdf_attention": 7,
    "ccdf_conv": 5,
    "ccdf_loss": 4,
    "ccdf_comparison": 8,
    "ccdf_ablation": 8,
    "sia_comparison": 8,
    "sia_ablation": 4,
}


@pytest.mark.parametrize("name", STUDIES)
def test_each_of_the_papers_studies_has_its_rows_on_one_recipe(pairs, vgg_file, name):
    options = [f"experiment={name}", "scale=cpu", "seed=0", "data=folder", f"data.root={pairs}", "data.crop=24"]
    cells = dehaze("train", *options, f"vgg={vgg_file}", "--dry-run").out.splitlines()
    assert len(cells) == STUDIES[name]
    assert all(cell.endswith("(0 steps)" if "=dcp" in cell else "(1,000 steps)") for cell in cells)
    assert compose_config([f"experiment={name}", "model=gunet_s"])["choices"]["recipe"] == name.partition("_")[0]
