import json
import signal
import socket
import struct
from pathlib import Path

import pytest
import wandb
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from wandb.proto.wandb_internal_pb2 import Record

from dehaze_lightning.studies.study import Study
from dehaze_lightning.studies.workspace import study_workspace
from tests.helpers import dehaze, result, table, tiny
from tests.training.parts import SABOTEUR

BLOCK, FILE_HEADER, CHUNK_HEADER = 32768, 7, struct.Struct("<IHB")


@pytest.fixture(autouse=True)
def _new_wandb_session():
    yield
    wandb.teardown()


def records(path):
    """A .wandb file is a LevelDB log of protobuf records."""
    data, position, payload = path.read_bytes(), FILE_HEADER, b""
    while position + CHUNK_HEADER.size <= len(data):
        if (room := BLOCK - position % BLOCK) < CHUNK_HEADER.size:
            position += room
            continue
        _, length, kind = CHUNK_HEADER.unpack_from(data, position)
        position += CHUNK_HEADER.size + length
        payload += data[position - length : position]
        if kind in (1, 4):  # a whole record, or its last piece
            yield Record.FromString(payload)
            payload = b""


def values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def offline_runs(folder):
    for path in sorted(Path(folder).glob("wandb/offline-run-*/*.wandb")):
        found = list(records(path))
        run = next(record.run for record in found if record.HasField("run"))
        history = [values(record.history.item) for record in found if record.HasField("history")]
        yield run, history, next(record.exit.exit_code for record in found if record.HasField("exit"))


def test_without_a_login_the_run_is_logged_offline(pairs):
    printed = dehaze(*tiny(pairs, "logger=wandb", "loss=fusion", "trainer.log_every_n_steps=1", "logger.project=去雾"))
    assert "wandb sync" in printed.err
    ((run, history, exit_code),) = offline_runs("run")
    assert (run.run_id, run.project, exit_code) == (result()["wandb_id"], "去雾", 0)
    assert values(run.config.update)["settings"]["recipe"]["lr"] == 0.002
    logged = {}  # Lightning sends a step's losses and its validation scores apart, where metrics.csv has one row.
    for row in history:
        logged.setdefault(row["trainer/global_step"], {}).update(row)
    for ours, theirs in zip(table("run/metrics.csv"), logged.values(), strict=True):
        assert int(ours.pop("step")) == theirs["trainer/global_step"]
        assert {key: theirs[key] for key in ours if ours[key]} == {key: float(ours[key]) for key in ours if ours[key]}
    latest = {key: value for row in history for key, value in row.items()}
    assert {"train/l1", "train/ms_ssim", "train/lr", "train/images_per_second", "val/ssim", "val/mse"} <= set(latest)
    assert (latest["test/psnr"], latest["test/hazy_psnr"]) == (
        result()["test"]["psnr"],
        result()["test"]["hazy_input"]["psnr"],
    )
    for part in ("val", "test"):
        assert list(Path("run/wandb").glob(f"offline-run-*/files/{latest[f'{part}/before_after.path']}"))


def test_a_grid_is_one_run_a_cell_in_one_group_and_a_final_table(pairs):
    options = ["logger=wandb", "logger.log_model=true", "run_dir=null", "sweep_dir=study", "recipe.lr=0.001,0.003"]
    dehaze(*tiny(pairs, *options), "-m")
    cells = [found for folder in sorted(Path("runs").iterdir()) for found in offline_runs(folder)]
    assert [(run.run_group, run.display_name) for run, *_ in cells] == [
        ("study", f"gunet_nano-none-standard-l1-folder-recipe_lr={lr}-seed0") for lr in (0.001, 0.003)
    ]
    assert len({run.run_id for run, *_ in cells}) == 2
    columns = values(cells[0][0].config.update)
    assert (columns["attention"], columns["recipe_lr"], columns["seed"]) == ("none", 0.001, 0)
    assert any(row.get("test/per_image.nrows") == 1 for row in cells[0][1])
    artifacts = [
        each.artifact.type for path in Path("runs").glob("*/wandb/offline-run-*/*.wandb") for each in records(path)
    ]
    assert artifacts.count("model") == 2
    ((report, history, _),) = offline_runs("study/report")
    assert (report.run_group, report.job_type, history[0]["study/results.nrows"]) == ("study", "report", 2)

    view = study_workspace(Study.open([Path("study")]), entity="team", project="haze")._to_model().model_dump_json()
    assert all(text in view for text in (columns["run_id"], "recipe_lr", "train/l1", "trainer/global_step"))
    assert "Validation: LinePlot" in dehaze("workspace", "study", "--entity=team", "--dry-run").out
    assert "wandb login" in dehaze("workspace", "study", "--entity=team", ok=False).err


def test_a_resumed_run_keeps_its_id_and_another_run_gets_its_own(pairs, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("SABOTAGE", str(int(signal.SIGINT)))
        patch.setenv("SABOTAGE_AT", "2")
        dehaze(*tiny(pairs, "logger=wandb", SABOTEUR), ok=False)
    dehaze("train", "resume=run")
    dehaze(*tiny(pairs, "logger=wandb", "run_dir=other"))
    assert [(run.run_id, code) for run, _, code in offline_runs("run")] == [
        (result()["wandb_id"], code) for code in (1, 0)
    ]
    assert [run.run_id for run, *_ in offline_runs("other")] == [result("other")["wandb_id"]] != [result()["wandb_id"]]


def test_a_logged_in_user_goes_online_and_falls_back_when_the_server_is_silent(pairs, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{server.getsockname()[1]}")
        monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
        printed = dehaze(*tiny(pairs, "logger=wandb", "logger.timeout=2"))
        server.settimeout(0)
        server.accept()[0].close()  # raises unless W&B called
    assert "logs offline" in printed.err
    assert any("test/psnr" in row for _, history, _ in offline_runs("run") for row in history)


@pytest.mark.parametrize("broken", ["wandb.init", "wandb.Run.log", "wandb.Image", "wandb.Run.finish"])
def test_a_failure_never_ends_the_run(pairs, monkeypatch, broken):
    monkeypatch.setattr(broken, lambda *args, **kwargs: 1 / 0)
    assert dehaze(*tiny(pairs, "logger=wandb")).err.count("The logger failed") == 1
    assert result()["status"] == "finished"


def test_tensorboard(pairs):
    dehaze(*tiny(pairs, "logger=tensorboard"))
    events = EventAccumulator("run/tensorboard").Reload()
    assert events.Scalars("test/psnr")[0].value == pytest.approx(result()["test"]["psnr"])
    assert events.Images("val/before_after")
