"""Each public layout in miniature. A row is (part, hazy file, clear file, scene)."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from dehaze_lightning.config.composing import compose_config
from dehaze_lightning.config.specs import build
from dehaze_lightning.data.folders.survey import Location, survey_folder
from dehaze_lightning.errors import DataError
from dehaze_lightning.images.files import read_image
from dehaze_lightning.training.settings import Settings
from tests.helpers import dehaze, hazed, photo, save, write_pairs


def rows(part, hazy, clear, scenes, versions=(1,)):
    return [(part, hazy.format(n, v), clear.format(n, v), f"{clear}{n}") for n in scenes for v in versions]


def numbered(hazy, clear, **parts):
    return [row for part, scenes in parts.items() for row in rows(part, hazy, clear, scenes)]


def split_folders(hazy, clear, parts=("train", "test"), versions=(1,)):
    return [row for part in parts for row in rows(part, f"{part}/{hazy}", f"{part}/{clear}", (1, 2, 3), versions)]


NTIRE = {"train": (1, 45), "val": (46, 50), "test": (51, 55)}
INDOOR, OUTDOOR = "# I-HAZY NTIRE 2018/", "# O-HAZY NTIRE 2018/"
ITS = rows("train", "ITS_v2/hazy/{}_{}_0.90179.png", "ITS_v2/clear/{}.png", (1, 10, 11), (1, 10))
SOTS_IN = rows("test", "SOTS/indoor/nyuhaze500/hazy/{}_{}.png", "SOTS/indoor/nyuhaze500/gt/{}.png", (1400,), (1, 10))
OTS = rows("train", "OTS/haze/part{1}/{0:04}_0.8_0.{1}.jpg", "OTS/clear/{:04}.jpg", (5, 6, 7), (1, 2))
SOTS_OUT = rows("test", "SOTS/outdoor/hazy/{:04}_1_0.08.jpg", "SOTS/outdoor/gt/{:04}.png", (1, 2))

LAYOUTS = {
    "I-HAZE": (
        "i_haze",
        numbered(
            INDOOR + "hazy/{:02}_indoor_hazy.jpg", INDOOR + "GT/{:02}_indoor_GT.jpg", train=(1, 25), test=(31, 35)
        ),
    ),
    "I-HAZE repack": ("i_haze", split_folders("hazy/ih{}_hazy.png", "clear/ih{}.png", ("train", "val", "test"))),
    "O-HAZE": (
        "o_haze",
        numbered(OUTDOOR + "hazy/{:02}_outdoor_hazy.jpg", OUTDOOR + "GT/{:02}_outdoor_GT.jpg", val=(36, 40), test=(41,))
        + rows("train", OUTDOOR + "hazy/{:02}_outdoor_hazy.JPG", OUTDOOR + "GT/{:02}_outdoor_GT.JPG", (3, 21)),
    ),
    "Dense-Haze": (
        "dense_haze",
        numbered("Dense_Haze_NTIRE19/hazy/{:02}_hazy.png", "Dense_Haze_NTIRE19/GT/{:02}_GT.png", **NTIRE),
    ),
    "NH-HAZE": ("nh_haze", numbered("NH-HAZE/{:02}_hazy.png", "NH-HAZE/{:02}_GT.png", **NTIRE)),
    "NH-HAZE challenge": ("nh_haze", numbered("NH-HAZE/HAZY/{}.png", "NH-HAZE/GT/{}.png", **NTIRE)),
    "NH-HAZE repack": ("nh_haze", numbered("NH-hazy/{:02}_hazy.png", "NH-GT/{:02}_GT.png", **NTIRE)),
    "RESIDE indoor": ("reside_indoor", ITS + SOTS_IN),
    "RESIDE outdoor": ("reside_outdoor", OTS + SOTS_OUT),
    "older ITS": (
        "reside_indoor",
        rows("train", "ITS/train/ITS_haze/{}_{}_0.8.png", "ITS/train/ITS_clear/{}.png", (1, 2), (1, 2))
        + rows("val", "ITS/val/haze/{}_{}_0.8.png", "ITS/val/clear/{}.png", (3,))
        + SOTS_IN,
    ),
    "Haze4K": ("haze4k", split_folders("haze/{}_0.89_1.5{}.png", "gt/{}.png", versions=(1, 2))),
    "RESIDE-6K": ("reside_6k", split_folders("hazy/{}.jpg", "GT/{}.jpg")),
    "gUNet": (
        "reside_indoor",
        rows("train", "ITS/IN/{}_{}.png", "ITS/GT/{}_{}.png", (1, 2), (1, 2))
        + rows("test", "SOTS-IN/IN/{}_{}.png", "SOTS-IN/GT/{}_{}.png", (1400,), (1, 2)),
    ),
    "DeHamer": (
        "reside_indoor",
        rows("train", "train_indoor/haze/{}_{}_0.9.png", "train_indoor/clear_images/{}.png", (1, 2))
        + rows("test", "valid_indoor/input/{}_{}.png", "valid_indoor/gt/{}.png", (1400,)),
    ),
    "parts inside roles": (
        "folder",
        [
            row
            for part in ("train", "test")
            for row in rows(part, f"hazy/{part}/{{}}.bmp", f"GT/{part}/{{}}.tif", (1, 2))
        ],
    ),
    "Dense-Haze on GitHub": (
        "dense_haze",
        numbered("Dense_Haze_NTIRE19/hazy/{:02}_hazy.png", "Dense_Haze_NTIRE19/ground/{:02}_GT.png", **NTIRE),
    ),
    "RW-Haze": ("folder", rows("train", "RW-Haze/{}_{}.jpg", "RW-Haze/{}.jpg", (1, 6, 11), (1, 5))),
    "OTS_ALPHA": (
        "reside_outdoor",
        rows(
            "train", "OTS_ALPHA/haze/OTS/{:04}_0.8_0.0{}.jpg", "OTS_ALPHA/clear/clear_images/{:04}.jpg", (1, 2), (4, 8)
        ),
    ),
    "a subfolder on one side": ("folder", rows("train", "hazy/{}.png", "GT/day one/{}.png", (1, 2))),
    "BasicSR": ("folder", split_folders("lq/{}.png", "hq/{}.png")),
    "foggy": ("folder", split_folders("foggy/{:03}.png", "no_fog/{}.png")),
    "haze-free": ("folder", split_folders("haze/{}_haze.png", "haze-free/{}_haze_free.png")),
    "roles in subfolders": ("folder", rows("train", "hazy/{0}_hazy/1.png", "GT/{0}_GT/1.png", (1, 2))),
    "flat lq and hq": ("folder", split_folders("{}_lq.png", "{}_hq.png")),
    "flat, no separator": ("folder", rows("train", "hazy{}.png", "clear{}.png", (1, 10, 11))),
    "folders, no separator": ("folder", rows("train", "hazy/hazy{}.png", "clear/clear{}.png", (1, 10, 11))),
    "only hazy marked": ("folder", rows("train", "{}_foggy.png", "{}.png", (1, 10))),
    "only clear marked": ("folder", rows("train", "{}.png", "{}_GT.png", (1, 10))),
    "a user's names": (
        "coal_mine",
        rows("train", "Hazy/巷道 (A) {}.PNG", "Ground Truth/巷道 (a) {}.webp", (1, 2))
        + rows("train", "Hazy/hazy_{}.png", "Ground Truth/clear_{}.png", (3, 30)),
    ),
}


def write(layout, root="data"):
    for _, hazy, clear, scene in layout:
        save(Path(root, clear), photo(scene))
        for stray in ("Thumbs.db", ".DS_Store", f"._{Path(hazy).name}", f"{Path(hazy).name}_Zone.Identifier"):
            save(Path(root, hazy), hazed(photo(scene))).with_name(stray).write_bytes(b"junk")
        if Path(clear).parent.name in ("clear", "gt"):
            save(Path(root, clear).parent.with_name("trans") / "1.png", photo("transmission"))
        if "valid_" in hazy:
            Path(root, hazy).parent.with_name("val_list.txt").touch()
    return Path(root)


def load(*overrides):
    return build(Settings.parse(compose_config(overrides)).data.source, "data")


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_is_read_as_downloaded(name):
    option, layout = LAYOUTS[name]
    root = write(layout)
    survey = survey_folder(Location(root))
    assert survey.faults == []
    found = {(part, pair.hazy, pair.clear) for part, pairs in survey.parts.items() for pair in pairs}
    assert found == {(part, root / hazy, root / clear) for part, hazy, clear, _ in layout}
    assert len({pair.scene for pair in survey.pairs}) == len({row[3] for row in layout})
    if expected := {hazy for part, hazy, *_ in layout if part == "test"}:
        assert {pair.name for pair in load(f"data={option}", "data.root=data").test} == expected
        assert {row["image"] for row in dehaze("eval", root, "--model=identity", "--json").json["images"]} == expected


def test_several_sets_in_one_folder_must_be_told_apart():
    write(ITS + SOTS_IN + OTS + SOTS_OUT)
    assert len(load("data=reside_outdoor", "data.root=data").test) == len(SOTS_OUT)
    with pytest.raises(DataError, match="RESIDE indoor and RESIDE outdoor"):
        load("data=folder", "data.root=data")
    with pytest.raises(DataError, match="not O-HAZE"):
        load("data=o_haze", "data.root=data")


def test_a_users_own_pairs_are_not_taken_for_a_set_that_a_folder_mentions():
    for root, count in (("like O-HAZE", 50), ("NH-HAZE study/mine", 55)):
        layout = rows("train", "hazy/{}.png", "GT/{}.png", range(1, count + 1))
        assert survey_folder(Location(write(layout, root))).parts["test"] == []


def test_a_test_set_can_lie_elsewhere():
    write(ITS, "one")
    write(SOTS_IN, "two")
    pairs = load("data=reside_indoor", "data.root=one/ITS_v2", "data.test_part=two/SOTS")
    assert (len(pairs.train) + len(pairs.val), len(pairs.test)) == (len(ITS), len(SOTS_IN))


def test_folders_can_be_named_and_split_as_if_recognised(pairs):
    shutil.copytree(pairs / "hazy", "dusty")
    shutil.copytree(pairs / "GT", "elsewhere/washed")
    expected = load("data=folder", f"data.root={pairs}").fingerprint()
    assert load("data=folder", "data.hazy=dusty", "data.clear=elsewhere/washed").fingerprint() == expected
    assert load("data=folder", "data.root=.", "data.hazy=dusty", f"data.clear={pairs}/GT").fingerprint() == expected


@pytest.mark.parametrize("folder", ["{part}/{side}", "{part}{side}", "set/{side}_{part}"])
def test_given_names_hold_in_every_part(folder):
    for part in ("train", "test"):
        hazy, clear = (folder.format(part=part, side=side) + "/{}.png" for side in "AB")
        write(rows(part, hazy, clear, (1, 2, 3)))
    found = load("data=folder", "data.root=data", "data.hazy=A", "data.clear=B")
    assert [pair.name for pair in found.test] == [hazy.format(number) for number in (1, 2, 3)]
    assert len(found.train) + len(found.val) == 3
    shutil.rmtree(Path("data", clear).parent)
    assert "has no clear image" in dehaze("audit", "data", "--hazy=A", "--clear=B", ok=False).out


def test_other_folders_do_not_rival_the_usual_names():
    write_pairs("data", 3)
    for stray in ("foggy/0.png", "labels/0.png", "notes/1.png", "notes/1_1.png"):
        save(f"data/{stray}", photo(stray))
    survey = survey_folder(Location(Path("data")))
    assert (len(survey.pairs), len(survey.strays), survey.faults) == (3, 4, [])


def test_a_file_does_not_borrow_the_partner_of_a_shorter_name():
    write([row for name in ("1", "1_1", "1_10") for row in rows("train", "hazy/{}.png", "GT/{}.png", (name,))])
    Path("data/GT/1_1.png").unlink()
    assert survey_folder(Location(Path("data"))).faults == [f"{Path('data/hazy/1_1.png')} has no clear image"]


def test_data_without_a_usable_pair_is_not_said_to_hold_test_pairs():
    save("data/hazy/a.png", photo(1))
    save("data/GT/b.png", photo(1))
    assert dehaze("audit", "data", "--json", ok=False).json["notes"] == ["The data has no usable pair to train on."]


def test_the_sots_indoor_border_is_trimmed():
    clear = photo("room", (480, 640))
    save("data/gt/1400.png", clear)
    save("data/hazy/1400_1.png", hazed(clear[10:-10, 10:-10]))
    survey = survey_folder(Location(Path("data")))
    np.testing.assert_array_equal(survey.pairs[0].whole(read_image)[1], clear[10:-10, 10:-10])
    assert "border" in survey.notes[0]
    assert survey_folder(Location(Path("data"))) == survey


def test_linked_folders_are_followed_but_not_round_a_loop(pairs):
    Path("data").mkdir()
    for name, target in (
        ("hazy", pairs / "hazy"),
        ("GT", pairs / "GT"),
        ("again", Path("data").absolute()),
        ("me", "me"),
    ):
        Path("data", name).symlink_to(target, target_is_directory=True)
    assert len(survey_folder(Location(Path("data"))).pairs) == 6


FAULTS = {
    "hazy/2.png has no clear image": lambda: Path("data/GT/2.png").unlink(),
    "GT/2.png has no hazy image": lambda: Path("data/hazy/2.png").unlink(),
    "hazy/2.png cannot be decoded": lambda: Path("data/hazy/2.png").write_bytes(b""),
    "GT/2.png cannot be decoded": lambda: Path("data/GT/2.png").write_bytes(Path("data/GT/2.png").read_bytes()[:-200]),
    "hazy/2.png is 48x41, but": lambda: save("data/hazy/2.png", photo(2, (41, 48))),
    "more than one clear image": lambda: [
        save(f"data/{name}", photo(9)) for name in ("hazy/9.bmp", "GT/9.png", "GT/9.jpg")
    ],
    "test/hazy/1.png has no clear image": lambda: save("data/test/hazy/1.png", photo(9)),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_faulty_file_is_named_and_never_dropped_silently(message):
    write_pairs("data", 6)
    dehaze("audit", "data")  # what is remembered from this look must not hide the change
    FAULTS[message]()
    assert message in dehaze("audit", "data", ok=False).out
    assert message in dehaze("eval", "data", "--model=identity", ok=False).err
    assert message in dehaze("train", "data=folder", "data.root=data", "run_dir=run", ok=False).err
    assert not Path("run").exists()
    assert message in " ".join(load("data=folder", "data.root=data", "data.skip_faulty=true").notes)


def test_a_folder_without_pairs_is_explained():
    Path("empty").mkdir()
    assert "No hazy and clear pairs" in dehaze("audit", "empty", ok=False).err
    assert "does not exist" in dehaze("audit", "absent", ok=False).err
