import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest

from dehaze_lightning.data.test_sets import leaked_pairs, open_test_sets
from dehaze_lightning.errors import DataError
from tests.data.test_layouts import load
from tests.helpers import dehaze, hazed, photo, save, write_pairs


def opened(roots, trained, skip_faulty=False):
    return open_test_sets(roots, trained, skip_faulty=skip_faulty)


def names(pairs):
    return [pair.name for pair in pairs]


def test_each_set_has_its_own_name_and_the_pairs_that_eval_scores(pairs):
    roots = ["SOTS/indoor", "old/night", "new/night", "whole"]
    for number, root in enumerate([*roots[:3], "whole/train", "whole/test"]):
        write_pairs(root, 2, first=10 + 2 * number)
    sets = opened([*roots, "old/../whole/"], load("data=o_haze", f"data.root={pairs}", "data.split=fit_check"))
    assert names(sets) == roots
    for root, each in zip(roots, sets, strict=True):
        scored = dehaze("eval", root, "--model=identity", "--json").json["images"]
        assert names(each.pairs) == [row["image"] for row in scored]
    assert len({each.fingerprint() for each in sets}) == 4
    shutil.move("whole", "moved")
    assert opened(["moved"], load("data=demo"))[0].fingerprint() == sets[3].fingerprint()


@pytest.mark.parametrize("source", ["data=folder", "data=folder data.tiles=4", "data=synthetic"])
def test_a_scene_that_was_trained_or_validated_on_is_left_out(source):
    write_pairs("data/train", 3)
    write_pairs("data/val", 1, first=3)
    write_pairs("data/test", 1, first=4)
    for scene in (0, 3, 4, 5):
        save(f"other/GT/{scene}.jpg", photo(scene, (60, 60)))
        save(f"other/hazy/{scene}.jpg", hazed(photo(scene, (60, 60))))
    trained = load(*source.split(), "data.root=data")
    (standard,), (published,) = (opened(["other"], replace(trained, split=name)) for name in ("standard", "published"))
    assert names(standard.pairs) == ["hazy/4.jpg", "hazy/5.jpg"]
    assert "hazy/0.jpg, hazy/3.jpg" in standard.notes[-1]
    assert len(published.pairs) == 4
    assert "Kept 2 pairs" in published.notes[-1]
    with pytest.raises(DataError, match="cannot be a test set"):
        opened(["data/train"], trained)


def test_leaks_are_found_in_any_source_of_pairs(pairs):
    trained = load("data=folder", f"data.root={pairs}", "data.split=fit_check")
    own = SimpleNamespace(scene="own", whole=lambda read: (hazed(photo(2)), photo(2)))
    assert names(leaked_pairs(trained.train, replace(trained, train=[own]))) == ["hazy/2.png"]


def test_a_faulty_set_is_refused_in_the_words_of_training():
    (write_pairs("other", 3) / "GT/1.png").unlink()
    with pytest.raises(DataError, match=r"data\.skip_faulty=true"):
        opened(["other"], load("data=demo"))
    assert len(opened(["other"], load("data=demo"), skip_faulty=True)[0].pairs) == 2


def test_pooling_two_test_parts_is_said_plainly():
    write_pairs("data/train", 3)
    write_pairs("data/test", 1, first=3)
    write_pairs("other", 2, first=4)
    pooled = load("data=folder", "data.root=data", "data.test_part=other")
    assert len(pooled.test) == 3
    assert "is pooled" in " ".join(pooled.notes)
    assert "is pooled" not in " ".join(load("data=folder", "data.root=data/train", "data.test_part=other").notes)
