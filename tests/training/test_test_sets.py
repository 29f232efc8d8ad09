"""`data.test_root`: each set is scored apart, and training happens once."""

import json
from pathlib import Path

import pytest
import yaml

from tests.helpers import dehaze, result, tiny, write_pairs


@pytest.fixture
def sets():
    return write_pairs("O-HAZE", 2, first=20), write_pairs("my set", 3, first=30)


def test_sets_are_scored_as_eval_does_and_can_be_added_later(pairs, sets):
    dehaze(*tiny(pairs, "data.test_root=O-HAZE"))
    before = result()
    printed = dehaze(*tiny(pairs, "data.test_root=[O-HAZE,my set]"))
    assert "Step" not in printed.err
    assert "Test scores on my set" in printed.out
    assert {key: value for key, value in result().items() if key != "test_sets"} == {
        key: value for key, value in before.items() if key != "test_sets"
    }
    for root in sets:
        alone, stored = dehaze("eval", root, "--model=run", "--json").json, result()["test_sets"][root.name]
        assert (stored["psnr"], stored["count"]) == (pytest.approx(alone["psnr"], abs=1e-4), alone["count"])
    dehaze("train", "resume=run", "metrics=psnr_y")
    assert "psnr_y" in result()["test"]


def test_sweeping_them_trains_once_and_reports_each(pairs, sets):
    command = [*tiny(pairs, "run_dir=null", "sweep_dir=study"), "-m"]
    dehaze(*command, "data.test_root=O-HAZE")
    assert "1 cell, 1 to run, with up to 0 steps" in dehaze(*command, "data.test_root=O-HAZE,my set").err
    (run,) = Path("runs").iterdir()
    scores = [result(run)["test"]["psnr"], *(each["psnr"] for each in result(run)["test_sets"].values())]
    assert [row["psnr"] for row in dehaze("report", "study", "--json").json["rows"]] == scores


def test_a_run_that_took_test_root_as_its_test_part_is_still_found(pairs, sets):
    dehaze(*tiny(pairs, "run_dir=null", "data.test_part=O-HAZE"))
    (run,) = Path("runs").iterdir()
    config = yaml.safe_load(next(Path(__file__).parents[1].glob("stored/1/cells/*/config.yaml")).read_bytes())
    config["data"]["test_root"] = str(sets[0].absolute())
    (run / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    (run / "result.json").write_text(json.dumps(result(run) | {"source_hash": {}}))
    dehaze(*tiny(pairs, "run_dir=null"))
    assert f"{run} has already finished" in dehaze(*tiny(pairs, "run_dir=null", "data.test_root=O-HAZE")).err
