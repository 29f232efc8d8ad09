"""Pairs that a CSV file lists."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from dehaze_lightning.data.test_sets import open_test_sets
from dehaze_lightning.errors import DataError
from dehaze_lightning.storage import read_saved_text
from tests.data.test_layouts import load
from tests.helpers import dehaze, hazed, photo, save, write_pairs

ROWS = "".join(f"hazy/{number}.png,GT/{number}.png\n" for number in range(6))
CLEAN = "hazy,clear\n" + ROWS

SAVED_AS = {
    "plain": CLEAN.encode(),
    "with a mark and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old Mac": CLEAN.replace("\n", "\r").encode(),
    "semicolons": ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
    "Unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "backslashes": CLEAN.replace("/", "\\").encode(),
    "title and blank rows": f"My pairs, June\n\nhazy,clear\n,\n{ROWS}\n,,\n".encode(),
    "loose headings": (" Hazy Image , GT_path \n" + ROWS.replace(",", " , ./")).encode(),
    "quoted, with other columns": "".join(
        '"7","{1}","a, b","{0}"\n'.format(*line.split(",")) for line in CLEAN.splitlines()
    ).encode(),
    "sorted otherwise": "\n".join(["hazy,clear", *reversed(ROWS.split())]).encode(),
}


def listed(text, *overrides):
    Path("data/pairs.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load("data=folder", "data.root=data/pairs.csv", *overrides)


def names(pairs):
    return {part: [pair.name for pair in members] for part, members in pairs.parts.items()}


@pytest.fixture(autouse=True)
def _files(_fresh_start):
    write_pairs("data", 6)


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_list_gives_what_its_folder_gives_however_it_was_saved(form):
    pairs, folder = listed(SAVED_AS[form]), load("data=folder", "data.root=data")
    assert (pairs.fingerprint(), names(pairs)) == (folder.fingerprint(), names(folder))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_files_may_have_any_name_and_lie_anywhere(encoding):
    hazy, clear = save("elsewhere/巷道, é.png", hazed(photo(9))).absolute(), save("1.png", photo(9))
    pairs = listed(f'{CLEAN}"{hazy}",../{clear}\n'.encode(encoding), "data.split=fit_check")
    assert names(pairs)["train"][-2:] == ["data/hazy/5.png", "elsewhere/巷道, é.png"]


def test_the_split_and_scene_columns_are_kept():
    cells = ["Train,a", "train,b", "training,c", " Validation ,d", "TEST,e", ",E"]
    rows = [f"{row},{more}" for row, more in zip(ROWS.split(), cells, strict=True)]
    pairs = listed("\n".join(["hazy,clear,Split,Scene ID", *rows]))
    assert list(names(pairs).values()) == [["hazy/0.png", "hazy/1.png", "hazy/2.png"], ["hazy/3.png"], ["hazy/4.png"]]
    assert pairs.notes == ["Left out 1 training pair showing a test scene."]


def test_every_command_takes_a_list():
    listed("before,after\n" + ROWS, "data.hazy=Before", "data.clear=after")
    assert dehaze("audit", "data/pairs.csv", "--hazy=before", "--clear=after", "--json").json["pairs"] == 6
    listed(CLEAN)
    assert dehaze("eval", "data/pairs.csv", "--model=identity", "--json").json["count"] == 6
    (test_set,) = open_test_sets(["data/pairs.csv"], load("data=demo"), skip_faulty=False)
    assert (test_set.name, len(test_set.pairs)) == ("pairs.csv", 6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ROWS, "needs a row of headings"),
        (b"\x00\xff\x01" * 9, "needs a row of headings"),
        ("hazy,clear\n", "lists no pairs"),
        ("hazy,gt,clean\n" + ROWS, "more than one clear column"),
        (CLEAN + "hazy/9.png,GT/0.png", "line 8: there is no file"),
        (CLEAN + "hazy/0.png,", "line 8 has no clear image"),
        (CLEAN + "hazy/0.png,GT/0.png", "line 8 repeats"),
        ("hazy,clear,split\nhazy/0.png,GT/0.png,trian", "line 2: the split is 'trian'"),
        ("clear,hazy\n" + ROWS, "seem swapped"),
    ],
)
def test_a_faulty_list_is_explained(text, message):
    with pytest.raises(DataError, match=message):
        listed(text)


@given(st.text(st.characters(categories=["Lo", "Ll", "So"]), min_size=1, max_size=6))
@example("栋竟倍话栋")
def test_utf_8_is_never_taken_for_another_encoding(name):
    text = f"hazy,clear,scene\nhazy/1.png,clear/1.png,{name}\n" + "hazy/2.png,clear/2.png,train\n" * 7
    with TemporaryDirectory() as folder:
        (path := Path(folder, "pairs.csv")).write_bytes(text.encode())
        assert read_saved_text(path) == text
