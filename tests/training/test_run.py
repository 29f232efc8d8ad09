import json
import shutil
from pathlib import Path

import pytest
import torch
import yaml
from filelock import FileLock
from safetensors.torch import load_file

from dehaze_lightning.config.composing import compose_config
from dehaze_lightning.images.files import read_image
from dehaze_lightning.inference.weights import checkpoint_weights
from dehaze_lightning.training.plan import plan_run
from dehaze_lightning.training.settings import Settings
from tests.helpers import assert_same_run, checkpoint, dehaze, make_stale, photo, result, save, table, tiny, write_pairs


def test_ccdf_gunet_learns_and_leaves_a_complete_run(pairs):
    options = ["model=ccdf_gunet_nano", "trainer.max_steps=45", "trainer.val_every_steps=20", "recipe.lr=5e-3"]
    printed = dehaze(*tiny(pairs, *options)).out
    run, rows = result(), table("run/metrics.csv")
    assert (run["status"], run["steps"], run["split"], run["test"]["protocol"]) == (
        "finished",
        45,
        "standard",
        "standard",
    )
    assert run["test"]["psnr"] > run["test"]["hazy_input"]["psnr"] + 3
    assert f"{run['test']['psnr']:.2f} dB" in printed
    assert run["loss"]["ms_ssim"] == {"weight": 0.84, "scales": 2}

    assert [row["step"] for row in rows] == ["10", "20", "30", "40", "45"]
    for row in rows:
        assert float(row["train/loss"]) == pytest.approx(
            0.84 * float(row["train/ms_ssim"]) + 0.16 * float(row["train/l1"])
        )
    validated = {int(row["step"]): float(row["val/psnr"]) for row in rows if row["val/psnr"]}
    assert list(validated) == [20, 40, 45]
    assert run["best_step"] == max(validated, key=validated.get)
    torch.testing.assert_close(
        load_file("run/model.safetensors"), checkpoint_weights(checkpoint(name="best")), check_stride=False
    )

    for part in ("val", "test"):
        scored = dehaze("eval", pairs, "--model=run", f"--split={part}", "--device=cpu", "--json").json
        assert scored["psnr"] == pytest.approx(run[part]["psnr"], abs=1e-3)
    split = json.loads(Path("run/split.json").read_bytes())
    assert [row["image"] for row in table("run/scores.csv")] == [entry["image"] for entry in split["test"]]
    assert read_image(Path("run/comparison.png")).shape[1] > 1000
    assert "trained on 4 of these 6" in dehaze("eval", pairs, "--model=run").err


def test_the_demo_runs_with_no_data():
    dehaze("train", "experiment=demo", "model=gunet_nano", "trainer.max_steps=30", "logger=csv", "run_dir=run")
    assert result()["test"]["psnr"] > result()["test"]["hazy_input"]["psnr"] + 2


def test_the_best_checkpoint_is_chosen_and_not_the_last(pairs):
    worsening = ["+loss.contrary._target_=tests.training.parts.Contrary", "recipe.ema_decay=null"]
    dehaze(*tiny(pairs, "trainer.max_steps=12", "trainer.val_every_steps=2", *worsening))
    validated = {int(row["step"]): float(row["val/psnr"]) for row in table("run/metrics.csv")}
    assert result()["best_step"] == max(validated, key=validated.get) != 12
    assert checkpoint()["global_step"] == 12


def test_two_scenes_make_a_labelled_fit_check():
    printed = dehaze(*tiny(write_pairs("two", 2))).out
    assert (result()["split"], result()["test"], result()["fit_check"]["count"]) == ("fit_check", None, 2)
    assert "not a test" in printed


def test_a_model_is_only_a_set_of_defaults():
    spelled_out = ["model=gunet_s", "attention=cab_ca", "conv=dsconv", "loss=fusion", "recipe=ccdf", "logger=csv"]
    first, second = (plan_run(Settings.parse(compose_config(each))) for each in (["model=ccdf_gunet"], spelled_out))
    assert first.identity == second.identity


def test_a_finished_run_is_left_alone_wherever_its_data_lies(pairs):
    dehaze(*tiny(pairs, "run_dir=null"))
    (folder,) = Path("runs").iterdir()
    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    shutil.copytree(pairs, "moved")
    again = dehaze(*tiny("moved", "run_dir=null", "data.workers=1", "logger=tensorboard"))
    assert "already finished" in again.err
    assert {path: path.read_bytes() for path in Path("runs").rglob("*.*")} == before


def test_an_occupied_folder_is_refused_until_rerun_archives_it(pairs):
    shutil.copytree(pairs, "data")
    dehaze(*tiny("data"))
    weights = Path("run/model.safetensors").read_bytes()
    assert "recipe.lr: 0.002 there, 0.01 here" in dehaze(*tiny("data", "recipe.lr=0.01"), ok=False).err
    save("data/hazy/0.png", photo(0) // 2 + 90)
    assert "data.fingerprint" in dehaze(*tiny("data"), ok=False).err
    dehaze(*tiny("data", "rerun=true"))
    assert next(Path("run/archive").glob("*/model.safetensors")).read_bytes() == weights
    assert Path("run/model.safetensors").read_bytes() != weights


def test_a_folder_in_other_use_is_not_touched(pairs):
    Path("run").mkdir()
    with FileLock("run/.lock"):
        assert "Another process" in dehaze(*tiny(pairs), ok=False).err
    Path("run/config.yaml").write_text("mine")
    assert "is not a run" in dehaze(*tiny(pairs), ok=False).err
    assert Path("run/config.yaml").read_text() == "mine"


def test_a_change_of_code_makes_a_run_stale(pairs):
    dehaze(*tiny(pairs))
    assert "stale" not in dehaze(*tiny(pairs)).err
    make_stale("run")
    assert "stale" in dehaze(*tiny(pairs)).err


def test_the_stored_config_is_enough_to_repeat_a_run(pairs):
    dehaze(*tiny(pairs, "attention=ca", "recipe.lr=1e-4"))
    assert "use repeat" in dehaze("train", "resume=run", "run_dir=again", ok=False).err
    assert "already finished" in dehaze(*tiny(pairs, "attention=ca", "resume=run")).err
    assert "has attention=ca" in dehaze(*tiny(pairs, "attention=se", "resume=run"), ok=False).err
    dehaze("train", "repeat=run", "run_dir=again")
    assert_same_run("run", "again")


def test_a_run_can_start_from_anothers_weights(pairs):
    dehaze(*tiny(pairs, "run_dir=first", "trainer.max_steps=10"))
    tuning = tiny(pairs, "init_from=first", "seed=5", "recipe.lr=1e-9", "trainer.max_steps=1")
    assert "is another network" in dehaze(*tuning, "attention=se", ok=False).err
    dehaze(*tuning)
    before, after = (load_file(f"{run}/model.safetensors")["last_conv.weight"] for run in ("first", "run"))
    torch.testing.assert_close(before, after)
    assert "init_from" in dehaze(*(each for each in tuning if each != "init_from=first"), ok=False).err
    shutil.rmtree("first")
    assert "already finished" in dehaze("train", "resume=run").err


def test_a_path_works_as_typed(pairs):
    root = Path(shutil.copytree(pairs, "# 矿井 [a=1], (it's) ${x}"))
    dehaze(*tiny(root, "run_dir=结果 #1 [lr=2]", "trainer.max_steps=1"))
    stored = yaml.safe_load(Path("结果 #1 [lr=2]/config.yaml").read_bytes())
    assert stored["data"]["root"] == str(root.absolute())
    assert "already finished" in dehaze("train", "resume=结果 #1 [lr=2]").err
