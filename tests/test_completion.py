import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import dehaze


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("dehaze r", ["report", "runs"]),
        ("dehaze runs --", ["--help", "--json"]),
        ("dehaze predict ph", []),  # The shell then offers file names.
        ("dehaze train --dr", ["--dry-run"]),
        ("dehaze train optimi", ["optimizer.", "optimizer="]),
        ("dehaze train experiment=sia_a", ["experiment=sia_ablation"]),
        ("dehaze train -m data.root=去雾(1) seed=0,1 --dry-run loss=l1,fus", ["loss=l1,fusion"]),
        ("dehaze train optimizer=sgd optimizer.mom", ["optimizer.momentum="]),
        ("dehaze train --config-dir conf loss=mi", ["loss=mine"]),
        ("dehaze train model=none trainer.max", []),
        ("dehaze train data.root=", ["data.root=conf/"]),
        ("dehaze train init_from=conf/loss/m", ["init_from=conf/loss/mine.yaml"]),
    ],
)
def test_what_is_offered(monkeypatch, line, expected):
    Path("conf/loss").mkdir(parents=True)
    Path("conf/loss/mine.yaml").write_text("{}")
    Path("$(date)").touch()
    monkeypatch.setenv("COMP_LINE", f"{line} seed=1")
    monkeypatch.setenv("COMP_POINT", str(len(line)))
    answer = dehaze("-sc", "query=bash")
    assert (answer.out.split(), answer.err) == (expected, "")


@pytest.mark.skipif(sys.platform == "win32" or not shutil.which("bash"), reason="needs bash")
def test_the_documented_line_installs_it_in_bash(monkeypatch):
    Path("dehaze").write_text(f'#!/bin/sh\nexec "{sys.executable}" -m dehaze_lightning "$@"\n')
    Path("dehaze").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    script = """
    eval "$(dehaze train -sc install=bash)"
    COMP_LINE="dehaze train model=gunet_n" COMP_POINT=26 COMP_CWORD=2
    $(complete -p dehaze | sed 's/.*-F //')
    echo "${COMPREPLY[@]}"
    """
    assert subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout == "model=gunet_nano\n"
