from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dehaze_lightning.data.probing import probe_image
from dehaze_lightning.data.scenes import group_scenes
from dehaze_lightning.data.splits import SplitRule
from tests.data.test_layouts import load
from tests.helpers import dehaze, hazed, photo, save, write_pairs


def members(sizes):
    return [
        SimpleNamespace(name=f"{scene}_{n}", scene=str(scene)) for scene, size in enumerate(sizes) for n in range(size)
    ]


@given(
    sizes=st.lists(st.integers(1, 30), min_size=3, max_size=40),
    seed=st.integers(0, 9),
    fraction=st.floats(0.01, 0.99),
    shuffler=st.randoms(use_true_random=False),
)
def test_a_split_divides_whole_scenes_whatever_their_order(sizes, seed, fraction, shuffler):
    pairs, rule = members(sizes), SplitRule(seed=seed, test_fraction=fraction)
    first, second = (rule.apply({"train": order}, layout="") for order in (pairs, shuffler.sample(pairs, len(pairs))))
    scenes = [{pair.scene for pair in part} for part in first.parts.values()]
    assert all(scenes)
    assert sum(map(len, scenes)) == len(sizes)
    assert sum(map(len, first.parts.values())) == len(pairs)
    assert scenes == [{pair.scene for pair in part} for part in second.parts.values()]


def test_coal_mine_is_three_to_one_for_any_training_seed():
    write_pairs("data", 40)
    first, second = (load("data=coal_mine", "data.root=data", f"seed={seed}") for seed in (0, 1))
    assert [len(part) for part in first.parts.values()] == [27, 3, 10]
    assert first.fingerprint() == second.fingerprint()
    assert first.fingerprint() != load("data=coal_mine", "data.root=data", "data.split_seed=1").fingerprint()


def test_a_leak_is_found_across_names_formats_and_sizes():
    write_pairs("data/train", 5)
    for name, scene in (("leak", 3), ("fresh", "new")):
        save(f"data/test/GT/{name}.jpg", photo(scene, (60, 60)))
        save(f"data/test/hazy/{name}.jpg", hazed(photo(scene, (60, 60))))
    audit = dehaze("audit", "data", "--json").json
    assert audit["leaks"] == [{"train": "train/hazy/3.png", "test": "test/hazy/leak.jpg"}]
    standard, published = (
        load("data=folder", "data.root=data", f"data.split={name}") for name in ("standard", "published")
    )
    assert "train/hazy/3.png" not in [pair.name for pair in (*standard.train, *standard.val)]
    assert len(published.train) + len(published.val) == 5
    assert len(standard.test) == len(published.test) == 2


def test_flat_images_match_only_when_identical():
    images = {name: np.full((20, 20, 3), level, np.uint8) for name, level in (("a", 9), ("b", 200), ("c", 9))}
    probes = {name: probe_image(image, "clear") for name, image in images.items()}
    assert group_scenes(probes, declared={}) == {"a": "a", "b": "b", "c": "a"}


def test_demo_photographs_are_on_one_side_each():
    scenes = [{pair.scene for pair in part} for part in load("data=demo").parts.values()]
    assert all(scenes)
    assert len(set.union(*scenes)) == sum(map(len, scenes))
