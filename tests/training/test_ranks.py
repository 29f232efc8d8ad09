"""Two DDP ranks on the CPU."""

import signal

import pytest
import torch

from tests.helpers import assert_same_run, checkpoint, dehaze, result, start, table, tiny, write_pairs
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


def test_two_nodes_meet_through_the_shared_folder(uneven, undisturbed):
    command = tiny(uneven, *OPTIONS, "trainer.devices=1", "trainer.num_nodes=2")
    assert "needs a SLURM job" in dehaze(*command, ok=False).err
    job = {"SLURM_JOB_ID": "7", "SLURM_NNODES": "2", "SLURM_NTASKS": "2", "GLOO_SOCKET_IFNAME": "lo"}
    nodes = [start(*command, SLURM_NODEID=node, **job) for node in "01"]
    assert [node.wait(300) for node in nodes] == [0, 0]
    assert_same_run("run", undisturbed)
