import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import dehaze, result

STORED = Path(__file__).parent / "stored/1/cells"
FINISHED, UNFINISHED = sorted(STORED.iterdir())


def copy(source, folder, **changes):
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("samples"), dirs_exist_ok=True)
    Path(folder, "result.json").write_text(json.dumps(result(source) | changes))
    return Path(folder)


def listed(*folders):
    return {Path(run["folder"]).as_posix(): run for run in dehaze("runs", *folders, "--json").json}


def test_the_first_releases_runs_are_listed_without_torch():
    script = "import sys; from dehaze_lightning.cli.app import app; app(standalone_mode=False); print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", script, "runs", STORED], capture_output=True, text=True, check=True)
    _, finished, unfinished, modules = (line.split() for line in printed.stdout.splitlines())
    size = sum(path.stat().st_size for path in FINISHED.rglob("*") if path.is_file())
    scores = [f"{result(FINISHED)[part]['psnr']:.2f}" for part in ("val", "test")]
    assert finished[:6] == ["finished", "60", *scores, f"{size / 1000:.1f}", "kB"]
    assert (unfinished[:2], unfinished[-1][-20:]) == (["interrupted", "56/60"], UNFINISHED.name[-20:])
    assert not {"torch", "lightning", "hydra"} & set(modules)


def test_each_state():
    copy(FINISHED, "runs/stopped early", steps=40)
    for state in ("failed", "pruned"):
        copy(UNFINISHED, f"runs/{state}", status=state)
    for state in ("running", "killed"):
        folder = copy(UNFINISHED, f"runs/{state}", status="running")
        (folder / "metrics.csv").write_text("step,val/psnr\n10,\n20,19.5\n30,18.0\n40,\n50,9")
        (folder / ".lock").touch()
    (copy(FINISHED, "runs/damaged") / "model.safetensors").write_bytes(
        (FINISHED / "model.safetensors").read_bytes()[:-9]
    )
    with FileLock("runs/running/.lock"):
        runs = listed()
    assert [f"runs/{run['state']}" for run in runs.values()] == list(runs) and len(runs) == 6
    assert (runs["runs/running"]["steps"], runs["runs/running"]["val_psnr"]) == (40, 19.5)


def test_runs_are_found_at_any_depth_and_nothing_else_is(monkeypatch):
    name = "runs/去雾/[a]/" + "long-name-" * 12
    for folder in (name, f"{name}/inside", "runs/archive/mine", f"{name}/first_stage"):
        copy(FINISHED, folder)
    for folder in (name, "runs/emptied"):
        copy(FINISHED, f"{folder}/archive/20270101-120000-000001")
    for number, text in enumerate(["{", "[]", '{"status": "finished"}', '{"format_version": 7}', "\0\xff"]):
        Path(f"runs/other{number}").mkdir()
        for file in ("result.json", "config.yaml"):
            Path(f"runs/other{number}", file).write_text(text, encoding="latin-1")
    if sys.platform != "win32":
        Path("runs/去雾/loop").symlink_to("..")
    assert list(listed("runs", "runs/archive")) == ["runs/archive/mine", name, f"{name}/inside"]
    monkeypatch.setenv("COLUMNS", "80")
    assert f"  {Path(name)}\n" in dehaze("runs").out


def test_no_runs_and_no_folder():
    assert listed() == {}
    assert "no runs in runs" in dehaze("runs").err
    assert "rnus is not a folder" in dehaze("runs", "rnus", ok=False).err


@pytest.mark.parametrize("text", [None, "", '{"format_version": 1, "iden', "[" * 100_000, "{}"], ids=range(5))
def test_a_run_whose_result_is_lost_is_damaged(text):
    file = copy(FINISHED, "runs/a") / "result.json"
    file.unlink() if text is None else file.write_text(text)
    assert listed()["runs/a"]["state"] == "damaged"
    assert "result.json" in dehaze("runs").err


@given(
    source=st.sampled_from([FINISHED, UNFINISHED]),
    key=st.sampled_from(["status", "id", "steps", "planned_steps", "val", "test", "test_sets", "error"]),
    value=st.sampled_from([None, "x", [], [1], {"psnr": "x"}, {"psnr": float("nan")}, float("inf"), -1]),
)
def test_no_altered_result_ends_the_listing(tmp_path_factory, source, key, value):
    folder = copy(source, tmp_path_factory.getbasetemp() / f"altered-{source.name}", **{key: value})
    assert len(listed(folder)) == 1
    assert folder.name in dehaze("runs", folder).out
