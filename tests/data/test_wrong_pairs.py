"""Pairs whose files are sound, but which would give a wrong result."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dehaze_lightning.data.checks.bit_depth import unfilled, used_bits
from dehaze_lightning.data.checks.comparison import Comparison, compare
from dehaze_lightning.data.checks.verdicts import Measured, judge
from dehaze_lightning.data.folders.survey import Location, survey_folder
from dehaze_lightning.data.haze.presets import PRESETS, Haze
from dehaze_lightning.data.haze.source import haze_whole
from dehaze_lightning.errors import ConfigError, DataError
from tests.data.test_layouts import load
from tests.helpers import dehaze, hazed, photo, save


def scene(number, size=(96, 96)):
    """A picture with detail at every scale, as a photograph has."""
    layers = [photo(number, size).astype(np.float32)]
    for cell in (2, 5):
        grain = np.random.default_rng([number, cell]).normal(0, 25, (size[0] // cell, size[1] // cell))
        layers.append(cv2.resize(grain, size[::-1], interpolation=cv2.INTER_CUBIC)[..., None])
    return np.clip(0.7 * sum(layers) + 20, 0, 255).astype(np.uint8)


def write_set(root="data", numbers=range(6), hazy=lambda n: hazed(scene(n)), clear=scene):
    for number in numbers:
        save(f"{root}/hazy/{number}.png", hazy(number))
        save(f"{root}/GT/{number}.png", clear(number))


def faults(root="data"):
    return survey_folder(Location(Path(root))).faults


def jpeg(image, quality):
    return cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], cv2.IMREAD_COLOR)


def bits(image, depth):
    return np.rint(image * ((2**depth - 1) / 255)).astype(np.uint16)


WRONG = {
    "identical": (scene(2), "is a copy of"),
    "recompressed": (jpeg(scene(2), 60), "is a copy of"),
    "widened": (bits(scene(2), 16), "is a copy of"),
    "unrelated": (hazed(scene(9)), "does not show the scene"),
    "another's": (hazed(scene(3)), f"but that of {Path('data/GT/3.png')}"),
    "mirrored": (hazed(scene(2))[:, ::-1], "it is mirrored"),
    "upside down": (hazed(scene(2))[::-1, ::-1], "turned by 180"),
    "turned": (np.rot90(hazed(scene(2))), "it is turned anticlockwise"),
    "shifted": (np.roll(hazed(scene(2)), 8, 1), "shifted by about 8 pixels"),
    "clearer": (cv2.addWeighted(scene(2), 1.5, scene(2), 0, -90), "seem swapped"),
    "12-bit": (bits(hazed(scene(2)), 12), "holds 12-bit values"),
}


@pytest.mark.parametrize("case", WRONG)
def test_one_wrong_pair_is_named_and_can_be_left_out(case):
    write_set()
    assert faults() == []
    image, message = WRONG[case]
    save("data/hazy/2.png", image)
    (fault,) = faults()
    assert fault.startswith(str(Path("data/hazy/2.png"))) and message in fault
    assert faults() == [fault]  # now from the cache
    kept = load("data=folder", "data.root=data", "data.skip_faulty=true")
    assert sorted(pair.name[5] for part in kept.parts.values() for pair in part) == list("01345")


def test_a_changed_clear_image_is_compared_again():
    write_set()
    assert faults() == []
    save("data/GT/2.png", scene(9))
    assert "does not show the scene" in faults()[0]


def test_swapped_sides_stop_every_command_until_the_user_insists():
    write_set(hazy=scene, clear=lambda number: hazed(scene(number)))
    assert "seem swapped" in dehaze("audit", "data", ok=False).out
    assert "--accept swapped" in dehaze("eval", "data", "--model=identity", ok=False).err
    assert "data.accept=swapped" in dehaze("train", "data=folder", "data.root=data", "run_dir=run", ok=False).err
    assert "Accepted 6 pairs" in dehaze("audit", "data", "--accept=swapped").out
    assert dehaze("eval", "data", "--model=identity", "--accept=swapped", "--json").json["count"] == 6
    assert load("data=folder", "data.root=data", "data.accept=[swapped,dark]").test
    with pytest.raises(ConfigError, match="Choose from: copies"):
        load("data=folder", "data.root=data", "data.accept=all")


def test_one_swapped_part_is_found_among_sound_ones():
    write_set("data/train", range(9))
    write_set("data/test", range(9, 12), hazy=scene, clear=lambda number: scene(number) // 10 * 9 + 20)
    (fault,) = faults()
    assert "test/hazy" in fault and "3 of 3" in fault


def test_numbering_that_has_slipped_is_found_in_small_smooth_pictures_too():
    write_set(hazy=lambda number: hazed(photo(number + 1)), clear=photo)
    assert len(faults()) == 6


@pytest.mark.parametrize("split", ["standard", "fit_check"])
def test_accepted_copies_are_never_validated_on_or_scored(split):
    write_set("data/train")
    write_set("data/train", range(6, 9), hazy=scene)
    write_set("data/val", range(9, 11), hazy=scene)
    pairs = load("data=folder", "data.root=data", "data.accept=copies", f"data.split={split}")
    copies = [
        [len(set(pair.content.split(":"))) == 1 for pair in part] for part in (pairs.train, pairs.val, pairs.scored)
    ]
    assert [sum(each) for each in copies] == [3 if split == "standard" else 0, 0, 0]
    assert bool(pairs.val) == (split == "standard")
    assert dehaze("eval", "data", "--model=identity", "--accept=copies", "--json").json["count"] == 6


@pytest.mark.parametrize("depth", [8, 10, 12, 14])
def test_data_that_does_not_fill_its_16_bits_is_refused(depth):
    write_set(hazy=lambda number: bits(hazed(scene(number)), depth), clear=lambda number: bits(scene(number), depth))
    assert [f"holds {depth}-bit values" in fault for fault in faults()] == [True] * 6
    assert survey_folder(Location(Path("data")), accept="dark").faults == []
    with pytest.raises(DataError, match=f"{depth}-bit"):
        load("data=synthetic", "data.root=data/GT")


def test_dark_pictures_at_full_range_are_not_taken_for_fewer_bits():
    night = bits(scene(0), 16) // 5
    assert unfilled([used_bits(image) for image in (night, bits(scene(1), 16), bits(scene(2), 16))]) == {}
    assert unfilled([used_bits(bits(scene(0) // 20, 16)), used_bits(scene(0) // 20)]) == {}


@given(number=st.integers(0, 999), preset=st.sampled_from(list(PRESETS)), darkness=st.sampled_from([1, 4]))
def test_synthetic_haze_is_a_true_pair(number, preset, darkness):
    made = haze_whole(scene(number) // darkness, None, Haze((preset,)), np.random.default_rng(number), training=False)
    found = compare(made.hazy, made.clear)
    assert found.finding in ("sure", "likely") and found.gain < 1


def test_nearly_opaque_haze_other_light_and_a_slight_shift_raise_no_alarm():
    clear = scene(0, (300, 400))
    noise = np.random.default_rng(0).normal(0, 1, clear.shape)
    opaque = np.roll(0.03 * clear + 180 + noise, 2, 1).astype(np.uint8)
    relit = (hazed(clear) * np.linspace(0.3, 1, 400)[:, None]).astype(np.uint8)
    assert {compare(hazy, clear).finding for hazy in (opaque, relit, np.full_like(clear, 200))} <= {"sure", "likely"}


@pytest.mark.parametrize(("beside", "is_wrong"), [("sure", True), ("likely", False)])
def test_an_opaque_image_without_likeness_is_wrong_only_among_plain_matches(beside, is_wrong):
    found = compare(scene(0, (300, 400)) // 16 + 180, scene(1, (300, 400)))
    pairs = [Measured("hazy", "clear", 0, 0, each) for each in (found, *[Comparison("sure"), Comparison(beside)] * 4)]
    assert len(judge(pairs, "set", frozenset())) == is_wrong


@given(height=st.integers(11, 700), width=st.integers(11, 40), level=st.integers(0, 255), turn=st.booleans())
def test_any_shape_can_be_compared(height, width, level, turn):
    noise = np.random.default_rng(level).integers(0, 256, (width, height, 3) if turn else (height, width, 3), np.uint8)
    assert compare(np.full_like(noise, level), noise).finding in ("likely", "copy")
    assert compare(hazed(noise), noise.astype(np.float32) / 255).finding == "sure"


def test_a_written_set_is_trusted_until_it_is_changed():
    for number in range(12):
        save(f"clear/{number}.png", photo(number))
    dehaze("synth", "clear", "-o", "data", "--preset=nonuniform", "--density", 6, 9, "--clear-fraction=0.5")
    survey = survey_folder(Location(Path("data/train")))
    left_clear = [pair for pair in json.loads(Path("data/parameters.json").read_text())["pairs"] if not pair["density"]]
    assert (survey.faults, len(survey.copies)) == ([], len(left_clear)) and left_clear
    assert dehaze("eval", "data", "--split=all", "--model=identity", "--json").json["count"] == 12 - len(left_clear)
    shutil.copytree("data/val/clear", "data/val/hazy", dirs_exist_ok=True)
    assert "is a copy of" in faults()[0]
