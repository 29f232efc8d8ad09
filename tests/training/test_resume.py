import errno
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from tests.helpers import assert_same_run, checkpoint, dehaze, result, start, tiny
from tests.training.parts import SABOTEUR

OPTIONS = (
    SABOTEUR,
    "trainer.max_steps=7",
    "trainer.accumulate_grad_batches=2",
    "trainer.val_every_steps=3",
    "trainer.log_every_n_steps=2",
)


@pytest.fixture(scope="module")
def undisturbed(pairs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    dehaze(*tiny(pairs, *OPTIONS, f"run_dir={folder}"))
    return folder


def sabotage(monkeypatch, kind, batch):
    monkeypatch.setenv("SABOTAGE", str(kind))
    monkeypatch.setenv("SABOTAGE_AT", str(batch))


@pytest.mark.parametrize("batch", [1, 4, 5, 8, 13])
def test_ctrl_c_saves_at_the_next_step_and_the_same_command_continues(pairs, undisturbed, monkeypatch, batch):
    sabotage(monkeypatch, int(signal.SIGINT), batch)
    assert dehaze(*tiny(pairs, *OPTIONS), ok=False).code == 130
    assert (result()["status"], checkpoint()["global_step"]) == ("interrupted", (batch + 1) // 2)
    monkeypatch.delenv("SABOTAGE_AT")
    dehaze(*tiny(pairs, *OPTIONS))
    assert_same_run("run", undisturbed)


@pytest.mark.parametrize("batch", [6, 12])
def test_a_crashed_and_moved_run_resumes_with_moved_data(pairs, undisturbed, monkeypatch, batch):
    sabotage(monkeypatch, "crash", batch)
    with pytest.raises(RuntimeError, match="lost the node"):
        dehaze(*tiny(shutil.copytree(pairs, "data"), *OPTIONS))
    monkeypatch.delenv("SABOTAGE_AT")
    Path("run").rename("moved run")
    Path("data").rename("moved data")
    assert (
        "seed: 0 there, 1 here" in dehaze("train", "resume=moved run", "data.root=moved data", "seed=1", ok=False).err
    )
    dehaze("train", "resume=moved run", "data.root=moved data")
    assert_same_run("moved run", undisturbed)


@pytest.mark.skipif(sys.platform != "linux", reason="only there can workers tell who sent a signal")
@pytest.mark.parametrize(("number", "code", "step"), [(signal.SIGTERM, 143, 4), (9, -9, 3)])
def test_a_signal_to_the_whole_job(pairs, undisturbed, number, code, step):
    orders = {"SABOTAGE": str(int(number)), "SABOTAGE_AT": "7", "SABOTAGE_GROUP": "1"}
    stopped = start(*tiny(pairs, *OPTIONS, "data.workers=2"), **orders)
    assert (stopped.wait(300), checkpoint()["global_step"]) == (code, step)
    dehaze(*tiny(pairs, *OPTIONS))
    assert_same_run("run", undisturbed)


def test_a_full_disk_leaves_the_previous_checkpoint(pairs, undisturbed, monkeypatch):
    def full_after_the_first_best(descriptor):
        if Path("run/checkpoints/best.ckpt").exists():
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_after_the_first_best)
        error = dehaze(*tiny(pairs, *OPTIONS, "checkpoint.every_steps=1"), ok=False).err
    assert "No space left on device" in error
    assert "last.ckpt" in error
    assert checkpoint()["global_step"] == 2
    assert not list(Path("run").rglob("*.partial"))
    dehaze(*tiny(pairs, *OPTIONS))
    assert_same_run("run", undisturbed)


@pytest.mark.parametrize("variant", ["trainer.precision=16-mixed", "model._target_=tests.training.parts.OwnNetwork"])
def test_scaler_and_dropout_resume_exactly(pairs, monkeypatch, variant):
    options = [*OPTIONS, variant, "~model.depth" if "OwnNetwork" in variant else "loss.l1.weight=30"]
    dehaze(*tiny(pairs, *options, "run_dir=whole"))
    sabotage(monkeypatch, int(signal.SIGINT), 8)
    dehaze(*tiny(pairs, *options), ok=False)
    monkeypatch.delenv("SABOTAGE_AT")
    dehaze(*tiny(pairs, *options))
    assert_same_run("run", "whole")
