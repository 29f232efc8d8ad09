"""Two DDP workers on the CPU, whoever starts them."""

import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from dehaze_lightning.config.composing import compose_config
from dehaze_lightning.distributed.launcher import launch
from dehaze_lightning.distributed.processes import run_processes
from dehaze_lightning.training import job  # noqa: F401 (The fork server that imports this module serves later tests too.)
from tests.helpers import assert_same_run, checkpoint, dehaze, result, table, tiny, write_pairs
from tests.training.parts import SABOTEUR

OPTIONS = (
    *(SABOTEUR, "trainer.devices=2", "data.batch_size=4", "trainer.accumulate_grad_batches=2"),
    *("trainer.max_steps=6", "trainer.val_every_steps=2", "attention=cal", "data.workers=1"),
)


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    """Three validation and three test images, which two ranks cannot share equally."""
    root = tmp_path_factory.mktemp("uneven")
    for part in ("train", "val", "test"):
        write_pairs(root / part, 3, first=len(part) * 10)
    return root


@pytest.fixture(scope="module")
def undisturbed(uneven, tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    dehaze(*tiny(uneven, *OPTIONS, f"run_dir={folder}"))
    return folder


def test_scores_equal_those_of_one_process(uneven, undisturbed):
    assert result(undisturbed)["runtime"]["ranks"] == 2
    for part in ("val", "test"):
        alone = dehaze("eval", uneven, "--model", undisturbed, f"--split={part}", "--device=cpu", "--json").json
        for metric in ("psnr", "ssim", "mse"):
            assert result(undisturbed)[part][metric] == pytest.approx(alone[metric], rel=1e-6)


def test_two_ranks_take_the_steps_of_one_with_the_same_total_batch(pairs):
    options = ["model=sia_mt_nano", "loss=l2", "data.batch_size=4"]  # no BatchNorm, whose statistics are per rank
    for devices in (1, 2):
        dehaze(*tiny(pairs, *options, f"trainer.devices={devices}", f"run_dir={devices}"))
    one, two = (float(table(f"{run}/metrics.csv")[-1]["train/loss"]) for run in "12")
    assert one == pytest.approx(two, rel=1e-4)
    torch.testing.assert_close(
        *(checkpoint(run)["state_dict"]["network.last_conv.weight"] for run in "12"), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize(
    ("sabotage", "code", "step", "message"),
    [(int(signal.SIGTERM), 143, 3, ""), (9, 1, 2, "died"), ("loss", 1, 2, "not finite at step 3, in: saboteur")],
)
def test_trouble_on_the_second_rank_stops_both_and_resumes_exactly(
    uneven, undisturbed, monkeypatch, sabotage, code, step, message
):
    with monkeypatch.context() as patch:
        for name, value in (("SABOTAGE", sabotage), ("SABOTAGE_AT", 5), ("SABOTAGE_RANK", 1)):
            patch.setenv(name, str(value))
        stopped = dehaze(*tiny(uneven, *OPTIONS), ok=False)
    assert (stopped.code, checkpoint()["global_step"]) == (code, step)
    assert message in stopped.err
    dehaze("train", "resume=run")
    assert_same_run("run", undisturbed)


def test_a_pruned_trial_ends_cleanly_on_both_workers(uneven):
    config = compose_config(tiny(uneven, *OPTIONS)[1:], {"study.prune_below": {2: 99.0}})
    assert launch(config) is None
    assert (result()["status"], result()["steps"], checkpoint()["global_step"]) == ("pruned", 2, 2)


def run_command(arguments):
    """This stands in for a task that SLURM starts, and saves importing torch again."""
    return dehaze(*arguments).out or None


def test_two_nodes_meet_through_the_shared_folder(uneven, undisturbed):
    command = tiny(uneven, *OPTIONS, "trainer.devices=1", "trainer.num_nodes=2")
    assert "needs a SLURM job" in dehaze(*command, ok=False).err
    both = {"SLURM_JOB_ID": "7", "SLURM_NNODES": "2", "SLURM_NTASKS": "2", "GLOO_SOCKET_IFNAME": "lo"}
    assert run_processes(f"{__name__}:run_command", command, [both | {"SLURM_NODEID": node} for node in "01"]) is None
    assert_same_run("run", undisturbed)


def test_sruns_tasks_join_when_there_is_one_for_each_device(uneven, undisturbed):
    step = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "2", "SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_NUM_NODES": "1"}
    tasks = [step | {"SLURM_PROCID": rank, "SLURM_LOCALID": rank} for rank in "01"]
    assert "Test scores" in run_processes(f"{__name__}:run_command", tiny(uneven, *OPTIONS), tasks)
    assert_same_run("run", undisturbed)


def test_torchruns_workers_join_into_the_same_run(uneven, undisturbed, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    command = [sys.executable, *torchrun, "-m", "dehaze_lightning", *tiny(uneven, *OPTIONS, "trainer.devices=1")]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout.count("Test scores")) == (0, 1), done.stderr
    assert result()["runtime"]["ranks"] == 2
    assert_same_run("run", undisturbed)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["seed=0,1", "run_dir=null", "-m"], "each of its workers would run the whole grid"),
        (["seed=0,1", "hydra/sweeper=basic", "-m"], "each of its workers would run the whole grid"),
        (["trainer.devices=4", "data.batch_size=4"], "--nproc-per-node=2 and --nnodes=1, but the run has"),
        (["trainer.num_nodes=2"], "trainer.num_nodes=2. Make them agree"),
        (["data.batch_size=3"], "does not divide among 2 devices"),
    ],
)
def test_what_torchrun_cannot_run_is_refused(pairs, monkeypatch, overrides, message):
    for name, value in {"TORCHELASTIC_RUN_ID": "none", "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}.items():
        monkeypatch.setenv(name, value)
    assert message in dehaze(*tiny(pairs, *overrides), ok=False).err
    assert not list(Path().rglob("result.json"))
