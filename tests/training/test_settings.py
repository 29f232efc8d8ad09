from pathlib import Path

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import example, given
from hypothesis import strategies as st

from dehaze_lightning.cli.overrides import quote_arguments
from tests.helpers import dehaze, result, tiny


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("trainer.max_step=3", "Unknown setting trainer.max_step. Did you mean max_steps?"),
        ("+trainer.max_step=3", "Unknown setting trainer.max_step"),
        ("+data.crops=3", "Unknown setting data.crops"),
        ("+model.widht=3", "Unknown setting model.widht"),
        ("+loss.l1.wieght=3", "Unknown setting loss.l1.wieght"),
        ("attention=cba", "There is no attention=cba. Choose from:"),
        ("data.batch_size=0", "data.batch_size=0"),
        ("data.crop=41", "Set data.crop=40 or less"),
        ("data.split=random", "Unknown data.split"),
        ("data.root=null", "Say where the data is"),
        ("data=demo", "add data=folder"),
        ("recipe.lr=fast", "recipe.lr=fast"),
        ("recipe.epochs=1", "set trainer.max_steps"),
        ("loss.l1.weight=0", "at least one term"),
        ("model.depth=0", "must be positive"),
        ("model._target_=absent.Net", "cannot import absent.Net"),
        ("trainer.precision=8", "trainer.precision=8"),
        ("trainer.accelerator=tpu", "trainer.accelerator=tpu"),
        ("protocol=matlab", "Unknown protocol"),
        ("trainer.devices=3", "does not divide among 3"),
        ("sead=1", "Did you mean seed?"),
        ("seed=0,1", "multirun"),
        ("repeat=nowhere", "not a run folder"),
    ],
)
def test_a_bad_setting_is_refused_by_name_before_anything_is_written(pairs, override, message):
    assert message in dehaze(*tiny(pairs, override), ok=False).err
    assert list(Path().iterdir()) == []


@given(st.text(st.characters(exclude_categories=["Cc", "Cs"], exclude_characters="$"), min_size=1, max_size=12))
@example("2024")
@example("[old]")
@example("a,b")
@example("C:\\data\\")
def test_any_path_reaches_hydra_unchanged(path):
    typed = path if path[0] not in "'\"" and path != "null" else f"./{path}"
    (override,) = OverridesParser.create().parse_overrides(quote_arguments([f"data.root={typed}"]))
    assert override.value() == typed


def test_paths_can_be_swept():
    (override,) = OverridesParser.create().parse_overrides(quote_arguments(["-m", "data.root=矿 1,[b]"])[:1])
    assert [value.text for value in override.sweep_iterator()] == ["矿 1", "[b]"]


def test_a_network_joins_with_one_class_and_one_file(pairs):
    Path("mine/model").mkdir(parents=True)
    Path("mine/model/own.yaml").write_bytes(b"\xef\xbb\xbf_target_: tests.training.parts.OwnNetwork\r\nwidth: 8\r\n")
    own = tiny(pairs, "model=own", "--config-dir", "mine")
    assert "model=own cannot use attention=cab" in dehaze(*own, "attention=cab", ok=False).err
    dehaze(*own)
    assert "--trust tests" in dehaze("eval", pairs, "--model=run", ok=False).err
    scored = dehaze("eval", pairs, "--model=run", "--trust=tests", "--split=test", "--device=cpu", "--json").json
    assert scored["psnr"] == result()["test"]["psnr"]
