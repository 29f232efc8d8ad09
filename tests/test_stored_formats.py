"""What each format version stored still opens. `stored/README.md` says what the folders hold.

These tests use only the command line and `load()`, so that they hold across any change to the code behind them.
"""

import shutil
import tarfile
from contextlib import chdir
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from dehaze_lightning import load
from dehaze_lightning.storage import FORMAT_VERSION
from tests.helpers import dehaze, result

STORED = Path(__file__).with_name("stored")
ARCHIVES = {
    f"{archive.parents[1].name}-{archive.name.removesuffix('.tar.xz')}": archive
    for archive in sorted(STORED.glob("*/networks/*.tar.xz"))
}
TRAINED = [name for name in ARCHIVES if not name.endswith("-dcp")]


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def runs(request, tmp_path):
    """The finished run, and the one that was interrupted."""
    shutil.copytree(STORED / str(request.param), tmp_path, dirs_exist_ok=True)
    return sorted(Path("cells").iterdir(), key=lambda run: result(run)["status"])


def test_weights_and_checkpoints_give_the_stored_score(runs):
    for model in (runs[0], runs[0] / "model.safetensors", runs[0] / "checkpoints/best.ckpt"):
        scored = dehaze("eval", "pairs", f"--model={model}", "--split=test", "--device=cpu", "--json").json
        assert scored["psnr"] == pytest.approx(result(runs[0])["test"]["psnr"], abs=0.01)


def test_a_stopped_run_resumes_and_its_study_is_reported(runs):
    assert "Resuming after step" in dehaze("train", f"resume={runs[1]}", "data.root=pairs").err
    assert result(runs[1])["test"]["psnr"] > result(runs[1])["test"]["hazy_input"]["psnr"]
    assert [cell["status"] for cell in dehaze("report", "study", "--json").json["cells"]] == ["finished"] * 2


@pytest.fixture(scope="module")
def exact_vgg(tmp_path_factory):
    """The stand-in for VGG16 that the stored runs used. Its bytes count in their ids, so they must be the same on
    every machine: whole numbers from NumPy's frozen generator, divided by powers of two.
    """
    widths = pairwise([3, 64, 64, 128, 128, 256, 256, 256, *[512] * 6])
    random, state = np.random.RandomState(0), {}
    for layer, (before, after) in zip((0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28), widths, strict=True):
        whole = torch.from_numpy(random.randint(-127, 128, (after, before, 3, 3), np.int8))
        state[f"features.{layer}.weight"] = whole / 2.0 ** (7 + before.bit_length() // 2)
        state[f"features.{layer}.bias"] = torch.zeros(after)
    path = tmp_path_factory.mktemp("exact_vgg") / "vgg.safetensors"
    save_file(state, path)
    return path


def unpack(name, vgg):
    """Unpack one kind of network into the current folder, and return its command."""
    if not Path("vgg.safetensors").exists():
        Path("vgg.safetensors").hardlink_to(vgg)
    shutil.copytree(ARCHIVES[name].parents[1] / "pairs", "pairs", dirs_exist_ok=True)
    with tarfile.open(ARCHIVES[name]) as archive:
        archive.extractall(filter="data")
    return Path("command.txt").read_text().split()


def only_run(folder):
    [run] = Path(folder).glob("*-seed0-*")
    return run


def output_of(model):
    hazy = cv2.imread("pairs/hazy/0.png", cv2.IMREAD_COLOR_RGB).astype(np.float32) / 255
    return load(model, device="cpu")(hazy)[::3, ::3]


def stored_output(state):
    with np.load("outputs.npz") as outputs:
        return outputs[state]


@pytest.mark.parametrize("name", ARCHIVES)
def test_every_kind_of_network_predicts_as_before_and_is_found_by_its_command(name, exact_vgg):
    command = unpack(name, exact_vgg)
    run = only_run("finished")
    np.testing.assert_allclose(output_of(run), stored_output("finished"), atol=2e-4)
    before = result(run), (run / "model.safetensors").read_bytes()
    assert "already finished" in dehaze(*command, "runs_dir=finished").err
    assert only_run("finished") == run
    assert (result(run)["test"], (run / "model.safetensors").read_bytes()) == (before[0]["test"], before[1])


@pytest.mark.parametrize(("name", "by"), [*((name, "command") for name in TRAINED), ("1-gunet_se_separable", "folder")])
def test_every_kind_of_network_resumes_to_the_stored_result(name, by, exact_vgg):
    command = unpack(name, exact_vgg)
    run, halfway, finished = only_run("interrupted"), stored_output("interrupted"), stored_output("finished")
    np.testing.assert_allclose(output_of(run / "checkpoints/last.ckpt"), halfway, atol=2e-4)
    arguments = [*command, "runs_dir=interrupted"] if by == "command" else ["train", f"resume={run}"]
    assert "Resuming after step 3" in dehaze(*arguments).err
    assert only_run("interrupted") == run
    # Other CPUs round differently, so the error is judged against what the last three steps changed.
    assert np.abs(output_of(run) - finished).mean() < 0.02 * np.abs(halfway - finished).mean()
    assert result(run)["test"]["psnr"] == pytest.approx(result(only_run("finished"))["test"]["psnr"], abs=0.02)


@pytest.fixture(scope="module")
def reported(tmp_path_factory, exact_vgg):
    """The stored test score of every kind of network by its run's id, and the cells of one report on them all."""
    with chdir(tmp_path_factory.mktemp("reported")):
        for name in ARCHIVES:
            unpack(name, exact_vgg)
        stored = {result(run)["id"]: result(run)["test"]["psnr"] for run in Path("finished").iterdir()}
        return stored, dehaze("report", "finished", "--out=report", "--json").json["cells"]


def test_every_kind_of_network_is_reported_with_its_stored_score(reported):
    stored, cells = reported
    assert len(stored) == len(ARCHIVES)
    assert {cell["id"]: cell["psnr"] for cell in cells} == pytest.approx(stored)


def test_no_stored_run_is_stale(reported):
    assert [cell["folder"] for cell in reported[1] if cell["stale"]] == []
