import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.helpers import wait_until

# What submitit does when SLURM warns it: it leaves from inside the signal handler.
PARENT = """
import signal, sys
from dehaze_lightning.distributed.processes import run_processes
signal.signal(signal.SIGUSR2, lambda *_: sys.exit(7))
run_processes("worker:work", None, [{}])
"""
WORKER = """
import pathlib, time
from dehaze_lightning.distributed.processes import noting_signals
def work(_):
    with noting_signals() as signals:
        pathlib.Path("started").touch()
        while not signals:
            time.sleep(0.01)
        time.sleep(0.5)
        pathlib.Path("saved").touch()
"""
# On Windows, os.kill ends a process at once, whatever the signal, and workers are spawned.
LIKE_WINDOWS = """
import multiprocessing, os, pathlib, signal
from dehaze_lightning.distributed.processes import run_processes
os.kill = lambda pid, number, kill=os.kill: kill(pid, getattr(signal, "SIGKILL", number))
multiprocessing.get_all_start_methods = lambda: ["spawn"]
run_processes("worker:work", None, [{}], should_stop=pathlib.Path("started").exists)
"""


def test_a_worker_that_is_stopped_saves_without_being_sent_a_signal():
    Path("worker.py").write_text(WORKER)
    assert subprocess.run([sys.executable, "-c", LIKE_WINDOWS], timeout=120).returncode == 128 + signal.SIGTERM
    assert Path("saved").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="signals a process group")
def test_a_requeue_waits_for_the_save():
    Path("worker.py").write_text(WORKER)
    job = subprocess.Popen([sys.executable, "-c", PARENT], start_new_session=True)
    wait_until(Path("started").exists, job)
    time.sleep(0.1)
    os.killpg(job.pid, signal.SIGUSR2)
    assert job.wait(60) == 7
    assert Path("saved").exists()
