"""Several sets, mixed with weights."""

import pytest
import torch

from dehaze_lightning.data.samples import TrainingCrops
from dehaze_lightning.data.test_sets import open_test_sets
from dehaze_lightning.errors import ConfigError, DataError
from dehaze_lightning.images.files import read_image
from tests.data.test_layouts import load
from tests.helpers import dehaze, hazed, photo, save, write_pairs


@pytest.fixture(autouse=True)
def _sets(_fresh_start):
    """The images of `dark` can be told from those of `bright` by any crop."""
    for root, count, level in (("dark", 12, 0), ("bright", 4, 128)):
        for number in range(count):
            clear = photo(f"{root}{number}") // 2 + level
            save(f"{root}/GT/{number}.png", clear)
            save(f"{root}/hazy/{number}.png", hazed(clear))


def mix(*overrides):
    return load("data=mixed", "data.sets=[dark,bright]", *overrides)


def stream(pairs, positions, seed=0):
    crops = TrainingCrops(pairs.train, read_image, crop=16, augment="flip", seed=seed)
    return torch.stack([crops[position].clear for position in positions])


@pytest.mark.parametrize(("weights", "share"), [("null", 2 / 12), ("[1,3]", 0.75), ("{bright:1,dark:1}", 0.5)])
def test_each_set_gets_its_share_of_the_samples(weights, share):
    pairs = mix(f"data.weights={weights}")
    crops = stream(pairs, range(600))
    assert (crops.amin((1, 2, 3)) > 0.5).float().mean() == pytest.approx(share, abs=0.05)
    assert torch.equal(stream(mix(f"data.weights={weights}"), range(590, 600)), crops[590:])
    assert not torch.equal(stream(pairs, range(10), seed=1), crops[:10])


def test_weights_count_in_the_fingerprint_only_by_their_shares():
    prints = [mix(f"data.weights={weights}").fingerprint() for weights in ("[1,3]", "[0.25,0.75]", "[3,1]", "null")]
    assert prints[0] == prints[1] == load("data=mixed", "data.sets=[bright,dark]", "data.weights=[3,1]").fingerprint()
    assert len(set(prints)) == 3


def test_each_set_keeps_its_split_and_is_scored_apart():
    test_sets = open_test_sets([], mix(), skip_faulty=False)
    assert [each.name for each in test_sets] == ["bright", "dark"]
    for each in test_sets:
        alone = load("data=folder", f"data.root={each.name}")
        assert [pair.content for pair in each.pairs] == [pair.content for pair in alone.test]


def test_no_set_trains_on_a_scene_that_another_holds_out():
    for number in range(12):
        save(f"photos/{number + 50}.jpg", photo(f"dark{number}", (60, 60)) // 2)
    pairs = load(
        "data=mixed",
        "+data@data.sets.real=folder",
        "data.sets.real.root=dark",
        "+data@data.sets.made=synthetic",
        "data.sets.made.root=photos",
        "data.weights={real:1,made:2}",
    )
    train, val, test = (
        {int(pair.name.rpartition("/")[2].partition(".")[0]) % 50 for pair in part} for part in pairs.parts.values()
    )
    assert not (train & val or train & test or val & test)
    assert any("another set holds out" in note for note in pairs.notes)
    assert {pair.name for each in pairs.train[0].lottery.sets for pair in each} == {
        pair.pair.name for pair in pairs.train
    }


def test_a_set_too_small_to_split_is_only_trained_on():
    pairs = load("data=mixed", f"data.sets=[dark,{write_pairs('few', 2)}]")
    assert (pairs.split, len(pairs.train), pairs.test_sets) == ("standard", 12, {})
    assert "fit check" not in " ".join(pairs.notes)


@pytest.mark.parametrize(
    "override",
    [
        *(f"data.weights={each}" for each in ("[1]", "[1,2,3]", "[1,0]", "[1,a]", "{dark:1,brite:1}", "2")),
        "data.sets=[dark]",
        "data.sets=[dark,dark]",
        "data.sets=null",
    ],
)
def test_unusable_settings_are_refused(override):
    with pytest.raises(ConfigError, match=override.partition("=")[0]):
        mix(override)


def test_a_faulty_set_is_named():
    with pytest.raises(DataError, match="the set absent"):
        mix("data.sets=[dark,absent]")


def test_a_grid_can_sweep_the_weight_of_a_named_set():
    sets = [
        each
        for name in ("dark", "bright")
        for each in (f"+data@data.sets.{name}=folder", f"data.sets.{name}.root={name}")
    ]
    weights = "data.weights.dark=1", "data.weights.bright=1,3"
    planned = dehaze("train", "-m", "model=gunet_nano", "data=mixed", "data.crop=16", *sets, *weights, "--dry-run")
    assert "2 cells" in planned.out + planned.err
