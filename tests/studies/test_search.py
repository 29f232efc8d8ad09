"""Searches, grids that add seeds, and Hydra's other sweepers."""

import json
import os
import shlex
import signal
import sys
from pathlib import Path

import pytest
from hydra.core.utils import JobReturn

from tests.helpers import dehaze, result, start, tiny, wait_until
from tests.studies.conftest import grid

SEARCH = ("recipe.lr=tag(log,interval(1e-4,3e-2))", "search.trials=5", "search.at_once=3", "search.seed=2")
LENGTH = ("trainer.max_steps=12", "trainer.val_every_steps=4", "recipe.ema_decay=null")


def results():
    return [result(path.parent) for path in Path().glob("runs/*/result.json")]


@pytest.mark.skipif(sys.platform == "win32", reason="signals a whole process group")
def test_a_search_prunes_chooses_on_validation_and_is_the_same_after_a_kill(pairs):
    printed = dehaze(*grid(pairs, *SEARCH, *LENGTH)).out
    table = printed[printed.index("trial  validation") :]
    assert sorted({each["status"] for each in results()}) == ["finished", "pruned"]
    assert all(each["steps"] < 12 for each in results() if each["status"] == "pruned")
    best = max((each for each in results() if each["status"] == "finished"), key=lambda each: each["val"]["psnr"])
    assert f"{best['test']['psnr']:.2f} dB, from" not in printed
    program, *command = shlex.split(table.splitlines()[-1])
    assert (program, f"{best['id']} has already finished" in dehaze(*command).err) == ("dehaze", True)

    Path("runs").rename("first runs")
    Path("study").rename("first study")
    job = start(*grid(pairs, *SEARCH, *LENGTH))
    wait_until(lambda: len(list(Path().glob("runs/*/result.json"))) >= 3, job)
    os.killpg(job.pid, signal.SIGKILL)
    job.wait()
    assert dehaze(*grid(pairs, *SEARCH, *LENGTH)).out.endswith(table)


def test_a_trial_is_run_with_every_seed_and_one_that_diverges_is_not_a_failure(pairs):
    options = "optimizer=sgd", "trainer.gradient_clip_val=null", "recipe.lr=choice(1e-3,1e30)", "search.trials=4"
    printed = dehaze(*grid(pairs, *options, "seed=0,1")).out
    finished = [each["val"]["psnr"] for each in results() if each["status"] == "finished"]
    assert len(finished) == 2
    assert f"Best on validation, with {sum(finished) / 2:.2f} dB" in printed
    assert "diverged" in printed


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["recipe.lr=interval(-1,1)"], "recipe.lr=-0.9998"),
        (["recipe.rl=interval(0,1)"], "Unknown setting recipe.rl"),
        (["recipe.lr=tag(log,interval(0,1))"], "Cannot search recipe.lr"),
        (["data.split_seed=int(interval(0,5))"], "validated on different images"),
        (["seed=int(interval(0,5))"], "lucky"),
        (["search.trials=3"], "needs something to search"),
        (["study.resolve_db=0.2", "seed=0,1"], "only one row"),
    ],
)
def test_a_search_is_checked_before_it_starts(pairs, overrides, message):
    assert message in dehaze(*grid(pairs, *overrides), ok=False).err
    assert list(Path().iterdir()) == []


def test_seeds_are_added_only_until_rows_are_decided(pairs):
    # The second row computes just what the first does, and the third is far worse.
    rows = "loss.contrary._target_=tests.training.parts.Contrary", "loss.contrary.weight=0,1e-12,1"
    command = grid(pairs, *rows, "trainer.max_steps=2", "study.resolve_db=0.01", "study.max_seeds=4")
    assert "will get another seed" in dehaze(*command).err
    seeds = [row["seeds"] for row in json.loads(Path("study/report/report.json").read_bytes())["rows"]]
    assert 3 <= min(seeds) <= max(seeds) == seeds[0] <= 4
    assert f"{sum(seeds)} cells, 0 to run" in dehaze(*command).err


def test_another_sweeper_is_given_the_validation_psnr(pairs, monkeypatch):
    returned = []
    getter = JobReturn.return_value.fget
    monkeypatch.setattr(
        JobReturn, "return_value", JobReturn.return_value.getter(lambda job: returned.append(getter(job)))
    )
    dehaze(*tiny(pairs, "run_dir=null", "hydra/sweeper=basic", "seed=0,1"), "-m")
    assert set(returned) == {each["val"]["psnr"] for each in results()}
