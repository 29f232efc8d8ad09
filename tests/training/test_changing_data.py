"""Data folders that are awkward, or that change under a run."""

from pathlib import Path

import pytest

from tests.helpers import assert_same_run, dehaze, interrupted, photo, result, save, tiny, write_pairs
from tests.training.parts import SABOTEUR


def test_a_changed_image_stops_a_resume_until_it_is_put_back():
    command = tiny(write_pairs("pairs", 6), SABOTEUR)
    dehaze(*command, "run_dir=whole")
    interrupted(command, 2)
    save("pairs/hazy/0.png", photo(0) // 2 + 90)
    for attempt in (command, ["train", "resume=run"]):
        assert "data.fingerprint" in dehaze(*attempt, ok=False).err
    write_pairs("pairs", 1)
    dehaze(*command)
    assert_same_run("run", "whole")


def test_without_a_run_dir_new_images_start_a_new_run_and_say_so():
    command = tiny(write_pairs("pairs", 6), SABOTEUR, "run_dir=null")
    interrupted(command, 2)
    (first,) = Path("runs").iterdir()
    write_pairs("pairs", 1, first=6)
    assert f"Starting afresh: {first} is unfinished" in dehaze(*command).err
    assert result(first)["status"] == "interrupted"
    assert "afresh" not in dehaze(*command, "recipe.lr=0.001").err


def test_a_folder_of_links_is_the_same_data_and_nothing_is_written_to_either(pairs):
    for path in pairs.rglob("*.png"):
        link = Path("links", path.relative_to(pairs))
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(path)
    stamps = {path: path.lstat().st_mtime_ns for root in (pairs, Path("links")) for path in (root, *root.rglob("*"))}
    dehaze(*tiny("links"))
    assert "already finished" in dehaze(*tiny(pairs)).err
    assert {path: path.lstat().st_mtime_ns for path in stamps} == stamps


@pytest.mark.parametrize("model", ["identity", "starter"])
def test_one_pair_can_be_scored(model):
    assert dehaze("eval", write_pairs("one", 1), f"--model={model}", "--json").json["count"] == 1
