"""Output that is redirected, as on Windows, into an encoding that lacks most of Unicode."""

import io
import json
import os
import shutil
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import pytest

from dehaze_lightning.cli.app import main
from dehaze_lightning.distributed.processes import run_processes
from tests.helpers import tiny
from tests.studies.conftest import grid


def printed(encoding, *arguments):
    out, err = (io.TextIOWrapper(io.BytesIO(), encoding, write_through=True) for _ in range(2))
    with patch.object(sys, "argv", ["dehaze", *map(str, arguments)]), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as stop:
            assert not stop.code, stop.code
    return out.buffer.getvalue()


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_no_command_ends_on_a_character_that_it_cannot_print(pairs, encoding):
    root, run = shutil.copytree(pairs, "雾 é ✓"), "运行/一"
    assert b"Weights: " in printed(encoding, *tiny(root, f"run_dir={run}", "trainer.max_steps=1"))
    for command in (
        [*grid(root, "seed=0,1", "runs_dir=运行"), "--dry-run"],
        ["predict", f"{root}/hazy/0.png", "-o", "结果", "--model", run],
        ["eval", root, "--model", run],
        ["audit", root],
        ["report", run],
        ["runs", "运行"],
    ):
        printed(encoding, *command)
    assert Path(json.loads(printed(encoding, "runs", "运行", "--json"))[0]["folder"]) == Path(run)


def test_a_cells_process_prints_any_title():
    script = f"from {run_processes.__module__} import *; run_processes('builtins:print', '\\u96fe', [{{}}])"
    environment = os.environ | {"PYTHONIOENCODING": "cp1252", "PYTHONPATH": str(Path(__file__).parents[1])}
    done = subprocess.run([sys.executable, "-u", "-c", script], env=environment, capture_output=True, check=True)
    assert done.stdout.strip() == rb"\u96fe"
