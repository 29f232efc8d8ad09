from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dehaze_lightning.data.folders.survey import FilePair
from dehaze_lightning.data.tiles import cut_into_tiles
from tests.data.test_layouts import load
from tests.helpers import dehaze, hazed, photo, result, save, table, tiny


@given(height=st.integers(88, 200), width=st.integers(88, 200), per_side=st.integers(1, 8))
def test_tiles_cover_the_image_exactly(height, width, per_side):
    image = np.arange(height * width).reshape(height, width)
    tiles = cut_into_tiles([FilePair("a.png", "a", image.shape, "", Path(), Path(), False, None)], per_side**2)
    pieces = [tile.whole(lambda _: image)[0] for tile in tiles]
    assert [piece.shape for piece in pieces] == [tile.size for tile in tiles]
    np.testing.assert_array_equal(np.block([pieces[row * per_side :][:per_side] for row in range(per_side)]), image)


@pytest.fixture(scope="module")
def o_haze(tmp_path_factory):
    root = tmp_path_factory.mktemp("set")
    for scene in range(1, 46):
        save(root / f"GT/{scene:02}_outdoor_GT.png", photo(scene, (96, 100)))
        save(root / f"hazy/{scene:02}_outdoor_hazy.png", hazed(photo(scene, (96, 100))))
    return root


@pytest.mark.parametrize(
    ("option", "test_tiles", "leaks"),
    [("data.tiles=64", 5 * 64, False), ("data.split=sia_scenes", 3 * 64, False), ("data.split=sia_tiles", 180, True)],
)
def test_scenes_stay_whole_except_in_the_papers_own_split(o_haze, option, test_tiles, leaks):
    pairs = load("data=o_haze", f"data.root={o_haze}", option)
    assert (sum(map(len, pairs.parts.values())), len(pairs.test)) == (2880, test_tiles)
    assert bool({tile.scene for tile in pairs.train} & {tile.scene for tile in (*pairs.val, *pairs.test)}) == leaks


def test_nh_haze_is_cut_into_16():
    for scene in range(1, 5):
        save(f"NH-HAZE/{scene:02}_GT.png", photo(scene, (48, 64)))
        save(f"NH-HAZE/{scene:02}_hazy.png", hazed(photo(scene, (48, 64))))
    pairs = load("data=nh_haze", "data.root=NH-HAZE", "data.split=sia_tiles")
    assert (pairs.tiles, len(pairs.test), pairs.test[0].size) == (16, 4, (12, 16))


def test_a_run_on_tiles_says_so(pairs):
    assert "needs data.tiles" in dehaze(*tiny(pairs, "data.split=sia_tiles"), ok=False).err
    assert "square number" in dehaze(*tiny(pairs, "data.tiles=8"), ok=False).err
    printed = dehaze(*tiny(pairs, "data.split=sia_tiles", "data.tiles=4", "data.crop=16")).out
    assert "sia_tiles split, per tile" in printed
    assert (result()["split"], result()["data"]["tiles"]) == ("sia_tiles", 4)
    assert all("#" in row["image"] for row in table("run/scores.csv"))
