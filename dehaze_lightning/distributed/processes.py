"""Running a function in fresh processes that stop with this one, and hearing how it went.

A grid's cells and a run's ranks are such processes, so that a crash or a lack of memory ends only its own run.
"""

import multiprocessing
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pkgutil import resolve_name
from typing import Any

from dehaze_lightning.errors import explain

_POLL_SECONDS = 0.25
_GRACE_SECONDS = 60  # for a run to save, when its caller is on the way out


class Interrupted(SystemExit):
    """A signal ended the work. Not an `Exception`, so that it ends a whole grid."""


@dataclass(frozen=True)
class Failure:
    message: str
    traceback: str = ""
    is_explained: bool = True  # or the traceback is needed to understand it


@dataclass(frozen=True)
class _Returned:
    value: Any


@contextmanager
def noting_signals() -> Iterator[list[int]]:
    """Collect Ctrl-C and SIGTERM in a list instead of dying of them. A second Ctrl-C does not wait."""
    received: list[int] = []

    def note(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in received:
            raise Interrupted(128 + number)
        received.append(number)

    in_main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM) if in_main}
    try:
        yield received
    finally:
        if received and previous and multiprocessing.parent_process() is not None:
            # It is on its way out, and its parent's SIGTERM may be yet to come if the whole job was signalled.
            previous[signal.SIGTERM] = signal.SIG_IGN
        for number, handler in previous.items():
            signal.signal(number, handler)


def run_processes(
    function: str,
    argument: Any,
    environments: Sequence[Mapping[str, str]],
    *,
    should_stop: Callable[[], bool] = lambda: False,
) -> Any:
    """Call `function` (`module:name`) in one process for each environment. The first failure ends them all.

    Returns a `Failure`, or what the function returned in whichever process returned something.
    On a signal, or when `should_stop` says so, they are sent SIGTERM and awaited, and `Interrupted` is raised.
    """
    context = _context(function.partition(":")[0])
    running: dict[Any, BaseProcess] = {}
    failures: list[Failure] = []
    answers: list[Any] = [None]
    stopping = False
    with noting_signals() as signals:

        def collect(seconds: float) -> None:
            # Waits on pipes, because `join` returns at once if a signal has killed the fork server.
            for pipe in wait(list(running), seconds):
                outcome = _outcome(pipe, running.pop(pipe))
                if isinstance(outcome, Failure):
                    failures.append(outcome)
                elif isinstance(outcome, int):
                    signals.append(outcome)
                elif outcome.value is not None:
                    answers.append(outcome.value)

        try:
            for environment in environments:
                ours, theirs = context.Pipe(duplex=False)
                process = context.Process(
                    target=_child, args=(function, argument, {**os.environ, **environment}, theirs)
                )
                process.start()
                theirs.close()
                running[ours] = process
            while running and not failures:
                if not stopping and (signals or should_stop()):
                    stopping = True
                    _send(running.values(), signal.SIGTERM)
                collect(_POLL_SECONDS)
        finally:
            if not failures:  # such as a cluster's requeue, which raises from a signal handler
                _send(running.values(), signal.SIGTERM)
            # After a failure, the first rank may be recording it, or may be waiting for the rank that failed.
            deadline = time.monotonic() + (3 if failures else _GRACE_SECONDS)
            while running and time.monotonic() < deadline:
                collect(_POLL_SECONDS)
            _send(running.values(), getattr(signal, "SIGKILL", signal.SIGTERM))
    if signals or stopping:
        raise Interrupted(128 + (signals[0] if signals else signal.SIGTERM))
    # When one rank goes, the others fail on their lost connection, and may be heard first.
    return max(failures, key=lambda failure: failure.is_explained, default=answers[-1])


def _context(module: str) -> Any:
    """Where it can, forks from a server that has already imported `module`, which saves seconds for each process."""
    if multiprocessing.get_start_method() not in multiprocessing.get_all_start_methods():
        multiprocessing.set_start_method(None, force=True)  # joblib's own method, which a child could not find
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return multiprocessing.get_context("spawn")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([module])
    return context


def _send(processes: Iterable[BaseProcess], number: int) -> None:
    for process in processes:
        with suppress(OSError):
            if process.pid is not None:
                os.kill(process.pid, number)


def _outcome(pipe: Any, process: BaseProcess) -> Failure | int | _Returned:
    """A failure, the signal that stopped the process, or what it returned."""
    with pipe:
        try:
            outcome = pipe.recv()
        except EOFError:
            process.join()
            hint = " The system may have run out of memory." if process.exitcode == -9 else ""
            return Failure(f"Error: the process died with status {process.exitcode}.{hint}")
    process.join(_GRACE_SECONDS)
    return outcome


def _child(function: str, argument: Any, environment: Mapping[str, str], pipe: Connection) -> None:
    os.environ.clear()  # the server's is from when it started
    os.environ.update(environment)
    multiprocessing.set_start_method(None, force=True)  # or each loader worker would import everything again
    if hasattr(signal, "SIGUSR2"):  # SLURM's warning reaches every process of a job, but is meant for submitit's
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    try:
        value = resolve_name(function)(argument)
    except (Interrupted, KeyboardInterrupt) as stop:
        pipe.send(getattr(stop, "code", 128 + signal.SIGINT) - 128)
    except BaseException as error:
        message = explain(error)
        pipe.send(Failure(message or f"{type(error).__name__}: {error}", traceback.format_exc(), message is not None))
    else:
        pipe.send(_Returned(value))


def _die_with_parent() -> None:
    """Or after a `kill -9`, an orphan would hold the run folder against the command that is repeated."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
