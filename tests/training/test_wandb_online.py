"""W&B's own client against a stand-in for its server."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
import wandb

from tests.helpers import dehaze, interrupted, result, table, tiny
from tests.training.parts import SABOTEUR
from tests.training.test_stages import LIGHT
from tests.training.wandb_server import serving

OPTIONS = ("logger=wandb", "logger.timeout=20", "trainer.log_every_n_steps=1", SABOTEUR)


@pytest.fixture
def server():
    with serving() as server, patch.dict(os.environ, WANDB_BASE_URL=server.url, WANDB_API_KEY="0" * 40):
        yield server
        wandb.teardown()


def assert_has_the_whole_run(server, name):
    history = server.history(name)
    assert [row["_step"] for row in history] == list(range(len(history)))
    losses = [(row["trainer/global_step"], row["train/loss"]) for row in history if "train/loss" in row]
    assert losses == [(int(row["step"]), float(row["train/loss"])) for row in table("run/metrics.csv")]
    assert [step for step, _ in losses] == [1, 2, 3, 4]
    assert [row["test/psnr"] for row in history if "test/psnr" in row] == [result()["test"]["psnr"]]
    assert result()["wandb_id"] == name


def under_an_agent(run_id):
    """What `wandb agent` sets for each command that it starts."""
    Path("trial.yaml").write_text("wandb_version: 1\nrecipe.lr:\n  value: 0.004\n")
    told = {"RUN_ID": run_id, "SWEEP_ID": "sweep1", "SWEEP_PARAM_PATH": "trial.yaml", "PROJECT": "haze"}
    return patch.dict(os.environ, {f"WANDB_{name}": value for name, value in told.items()})


def test_an_interrupted_online_run_goes_on_in_the_same_history(pairs, server):
    interrupted(tiny(pairs, *OPTIONS), at=2)
    printed = dehaze("train", "resume=run").err
    (name,) = server.runs
    assert f"/team/dehaze-lightning/runs/{name}" in printed
    assert "offline" not in printed and "failed" not in printed
    assert_has_the_whole_run(server, name)
    assert server.exit_codes[name] == [1, 0]
    assert server.config(name)["run_id"] == result()["id"]


def test_the_printed_command_uploads_a_resumed_offline_run_as_one_history(pairs, server):
    Path("my runs").mkdir()
    os.chdir("my runs")
    interrupted(tiny(pairs, *OPTIONS, "logger.mode=offline"), at=2)
    command = re.search("wandb sync .*", dehaze("train", "resume=run").err)[0]
    assert server.runs == {}
    subprocess.run([sys.executable, "-m", *shlex.split(command)], check=True, timeout=120)
    (name,) = server.runs
    assert_has_the_whole_run(server, name)


def test_a_sweeps_trial_keeps_the_agents_id_when_it_is_resumed_by_hand(pairs, server):
    with under_an_agent("trial1"):
        interrupted(tiny(pairs, *OPTIONS, "recipe.lr=0.004"), at=2)
    assert result()["wandb_id"] == "trial1"
    assert (server.runs["trial1"]["sweep"], server.config("trial1")["recipe.lr"]) == ("sweep1", 0.004)
    dehaze("train", "resume=run")
    assert {name: run["project"] for name, run in server.runs.items()} == {"trial1": "haze"}
    assert_has_the_whole_run(server, "trial1")

    with under_an_agent("trial2"):  # A sweep may draw the same settings again, and waits for their score.
        assert "already finished" in dehaze(*tiny(pairs, *OPTIONS, "recipe.lr=0.004")).err
    assert [row["val/psnr"] for row in server.history("trial2")] == [result()["val"]["psnr"]]
    assert result()["wandb_id"] == "trial1"


def test_a_first_stage_stays_out_of_a_sweeps_trial(pairs, server):
    with under_an_agent("trial1"):
        dehaze(*tiny(pairs, "logger=wandb", "model=ridcp_nano", *LIGHT, "trainer.max_steps=1"))
    assert [row["val/psnr"] for row in server.history("trial1") if "val/psnr" in row] == [result()["val"]["psnr"]]


def test_lightnings_own_logger_resumes_too(pairs, server):
    stock = "+logger.stock._target_=lightning.pytorch.loggers.WandbLogger"
    interrupted(tiny(pairs, stock, *OPTIONS[2:]), at=2)
    assert "failed" not in dehaze("train", "resume=run").err
    (name,) = server.runs
    assert_has_the_whole_run(server, name)
    assert server.exit_codes[name] == [1, 0]
