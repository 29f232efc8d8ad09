"""Damage to a run's files is noticed, and repeating the command mends it."""

import shutil
from pathlib import Path

import pytest

from tests.helpers import assert_same_run, dehaze, interrupted, result, tiny
from tests.training.parts import SABOTEUR

OPTIONS = (SABOTEUR, "trainer.max_steps=6", "trainer.val_every_steps=2", "checkpoint.every_steps=1")


def zeroed(path):
    data = bytearray(path.read_bytes())
    middle, length = len(data) // 2, min(4096, len(data) // 4)
    data[middle : middle + length] = bytes(length)
    path.write_bytes(data)


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def emptied(path):
    path.write_bytes(b"")


@pytest.fixture(scope="module")
def whole(pairs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    dehaze(*tiny(pairs, *OPTIONS, f"run_dir={folder}"))
    return folder


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("checkpoints/last.ckpt", zeroed),
        ("checkpoints/best.ckpt", cut),
        ("result.json", emptied),
        ("result.json", Path.unlink),
    ],
)
def test_an_unfinished_run_still_ends_as_it_would_have(pairs, whole, name, damage):
    interrupted(tiny(pairs, *OPTIONS), 3)
    damage(Path("run", name))
    assert f"{name} is damaged" in dehaze(*tiny(pairs, *OPTIONS)).err.replace("\\", "/")
    assert_same_run("run", whole)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        *(("model.safetensors", damage) for damage in (zeroed, cut, Path.unlink)),
        *(("scores.csv", cut), ("samples/0-dehazed.png", cut), ("config.yaml", cut), ("result.json", cut)),
    ],
)
def test_a_finished_run_is_mended_without_training(pairs, whole, name, damage):
    shutil.copytree(whole, "run")
    damage(Path("run", name))
    if name == "model.safetensors":
        scored = dehaze("eval", pairs, "--model=run", "--split=test", "--json")
        assert "best.ckpt" in scored.err
        assert scored.json["psnr"] == pytest.approx(result(whole)["test"]["psnr"], abs=1e-3)
    assert "Step" not in dehaze(*tiny(pairs, *OPTIONS)).err
    assert result()["test"] == result(whole)["test"]
    if name not in ("config.yaml", "result.json"):
        assert Path("run", name).read_bytes() == (whole / name).read_bytes()
    assert "already finished" in dehaze("train", "resume=run").err


def test_a_damaged_result_of_another_run_is_not_adopted_and_rerun_archives_it(pairs, whole):
    shutil.copytree(whole, "run")
    emptied(Path("run/result.json"))
    assert "rerun=true" in dehaze(*tiny(pairs, *OPTIONS, "seed=1"), ok=False).err
    dehaze(*tiny(pairs, *OPTIONS, "seed=1", "rerun=true"))
    assert (result()["seed"], len(list(Path("run/archive").glob("*/checkpoints/best.ckpt")))) == (1, 1)


def test_a_damaged_checkpoint_is_not_used_for_predicting(pairs, whole):
    zeroed(Path(shutil.copy(whole / "checkpoints/best.ckpt", "best.ckpt")))
    assert "damaged" in dehaze("eval", pairs, "--model=best.ckpt", ok=False).err


def test_workers_are_left_out_where_shared_memory_is_small(pairs, whole, monkeypatch):
    usage = shutil.disk_usage
    monkeypatch.setattr("dehaze_lightning.data.module.SHARED_MEMORY", Path())
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage(path)._replace(free=1000))
    assert "so none are used" in dehaze(*tiny(pairs, *OPTIONS, "data.workers=2")).err
    assert_same_run("run", whole)
