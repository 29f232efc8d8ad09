import csv
import io
import json
import os
import signal
import subprocess
import sys
import time
import zlib
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
import torch

from dehaze_lightning.cli.app import main
from dehaze_lightning.inference.weights import read_checkpoint


def photo(scene, size=(40, 48)):
    """A smooth random picture; the same scene gives the same picture at any size."""
    knots = np.random.default_rng(zlib.crc32(str(scene).encode())).integers(0, 256, (6, 6, 3), np.uint8)
    return cv2.resize(knots, size[::-1], interpolation=cv2.INTER_CUBIC)


def hazed(image):
    return (image * 0.5 + 115).astype(np.uint8)


def save(path, image):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix.lower(), image[..., ::-1])[1].tobytes())
    return path


def write_pairs(root, count, size=(40, 48), first=0):
    root = Path(root)
    for scene in range(first, first + count):
        save(root / f"GT/{scene}.png", photo(scene, size))
        save(root / f"hazy/{scene}.png", hazed(photo(scene, size)))
    return root


def randomised(module, std=0.1):
    """Blocks start as the identity, which would hide any mistake in them."""
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.add_(std * torch.randn_like(parameter))
    return module


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def dehaze(*arguments, ok=True):
    """Run the command in this process, which saves importing torch again."""
    out, err, code = io.StringIO(), io.StringIO(), 0
    with patch.object(sys, "argv", ["dehaze", *map(str, arguments)]), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as stop:
            code = 1 if isinstance(stop.code, str) else stop.code or 0
            err.write(stop.code if isinstance(stop.code, str) else "")
    assert (code == 0) == ok, err.getvalue()
    return Outcome(code, out.getvalue(), err.getvalue())


def tiny(root, *overrides):
    """The arguments of a run that takes about a second."""
    defaults = {
        "model": "gunet_nano",
        "model.width": 4,
        "data": "folder",
        "data.root": root,
        "data.crop": 24,
        "data.batch_size": 2,
        "trainer.max_steps": 4,
        "trainer.accelerator": "cpu",
        "trainer.precision": "32-true",
        "logger": "csv",
        "run_dir": "run",
    }
    replaced = {override.partition("=")[0] for override in overrides}
    return ["train", *(f"{key}={value}" for key, value in defaults.items() if key not in replaced), *overrides]


def interrupted(command, at):
    """Run a command that has the saboteur in its loss, until that presses Ctrl-C in batch number `at`."""
    with patch.dict(os.environ, SABOTAGE=str(int(signal.SIGINT)), SABOTAGE_AT=str(at)):
        assert dehaze(*command, ok=False).code == 130


def start(*arguments, **environment):
    """Run the command as a job of its own, which can be signalled as a whole."""
    environment = os.environ | environment | {"PYTHONPATH": str(Path(__file__).parents[1])}
    command = [sys.executable, "-m", "dehaze_lightning", *map(str, arguments)]
    return subprocess.Popen(command, env=environment, start_new_session=True)


def wait_until(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.02)


def result(run="run"):
    return json.loads(Path(run, "result.json").read_bytes())


def make_stale(run):
    stored = result(run)
    stored["behaviour"]["parts"]["network"]["readings"]["inference"]["sketch"][0] += 1
    Path(run, "result.json").write_text(json.dumps(stored))


def checkpoint(run="run", name="last"):
    return read_checkpoint(Path(run, "checkpoints", f"{name}.ckpt"))


def table(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def assert_identical(first, second):
    if isinstance(first, dict):
        assert first.keys() == second.keys()
        first, second = list(first.values()), [second[key] for key in first]
    if isinstance(first, list | tuple):
        for ours, theirs in zip(first, second, strict=True):
            assert_identical(ours, theirs)
    elif isinstance(first, torch.Tensor):
        torch.testing.assert_close(first, second, rtol=0, atol=0)
    else:
        assert first == second


def assert_same_run(first, second):
    """Identical weights, optimiser and scheduler state, curves and scores."""
    for name in ("last", "best"):
        ours, theirs = checkpoint(first, name), checkpoint(second, name)
        for part in ("global_step", "state_dict", "optimizer_states", "lr_schedulers"):
            assert_identical(ours[part], theirs[part])
        assert ours["optimizer_states"][0]["state"]
    curves = [
        [row | {"train/images_per_second": None} for row in table(Path(run, "metrics.csv"))] for run in (first, second)
    ]
    assert curves[0] == curves[1]
    assert result(first)["test"] == result(second)["test"]
