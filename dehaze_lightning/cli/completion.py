"""Shell completion. `dehaze train -sc install=bash` prints Hydra's script, which asks `dehaze -sc query=bash`.

Hydra knows only what follows `train`, so the commands and their options are completed here.
"""

import io
import os
import re
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import typer

from dehaze_lightning.config.paths import PATH_KEYS

FLAGS = ("-sc", "--shell-completion")
_TRAIN_OPTIONS = ("--cfg", "--config-dir", "--dry-run", "--help", "--multirun", "--resolve")
_CONFIG_DIR = ("--config-dir", "-cd")
_PLAIN_WORD = re.compile(r"[\w.,/=+~:@-]+")


def complete(app: typer.Typer, arguments: Sequence[str]) -> None:
    """Answer `-sc install=SHELL`, `-sc uninstall=SHELL` or `-sc query=SHELL`."""
    if not any(argument.startswith("query=") for argument in arguments):
        _run_hydra(arguments)
        return
    line = os.environ.get("COMP_LINE", "")
    typed = line[: int(os.environ.get("COMP_POINT") or len(line))]
    *before, word = re.split(r"\s+", typed.lstrip())[1:] or [""]
    # The script has the shell expand what is printed, so a file's name must bring no `$(...)` into it.
    found = (each for each in _candidates(app, before, word) if each.startswith(word) and _PLAIN_WORD.fullmatch(each))
    typer.echo("\n".join(sorted(found)))


def _candidates(app: typer.Typer, before: Sequence[str], word: str) -> Sequence[str]:
    """With no candidates, the shell offers file names."""
    commands: dict[str, Any] = typer.main.get_command(app).commands  # type: ignore[attr-defined]
    if not before:
        return ["--help"] if word.startswith("-") else list(commands)
    if before[0] == "train":
        if word.startswith("-"):
            return _TRAIN_OPTIONS
        key, equals, path = word.partition("=")
        if equals and key.lstrip("+") in PATH_KEYS:
            return [word + rest for rest in _path_endings(path)]
        return [] if before[-1] in _CONFIG_DIR else _from_hydra(before[1:], word)
    if before[0] in commands and word.startswith("-"):
        options = [each for each in commands[before[0]].params if not getattr(each, "hidden", False)]
        return ["--help", *(name for option in options for name in (*option.opts, *option.secondary_opts))]
    return []


def _path_endings(typed: str) -> list[str]:
    """Hydra completes only paths that begin with a dot or a slash."""
    folder, slash, start = typed.rpartition("/")
    with suppress(OSError, RuntimeError):
        found = [path for path in Path(folder + slash).expanduser().iterdir() if path.name.startswith(start)]
        return [path.name.removeprefix(start) + "/" * path.is_dir() for path in found]
    return []


def _from_hydra(before: Sequence[str], word: str) -> list[str]:
    """Hydra is told only the options chosen so far, because it cannot read every path and sweep that we accept."""
    chosen = [re.match(r"\+?([\w/]+)=[\w.-]+(?=,|$)", each) for each in before]
    choices = [match[0] for match in chosen if match and match[1] not in PATH_KEYS]
    folders = [Path(value).expanduser() for flag, value in pairwise(before) if flag in _CONFIG_DIR]
    # In a sweep such as `loss=l1,fu`, only the last value is completed.
    key, earlier, last = re.fullmatch(r"([^=]*=?)(.*,|)(.*)", word).groups()  # type: ignore[union-attr]
    os.environ["COMP_LINE"] = " ".join(["dehaze", *choices, key + last])
    printed = io.StringIO()
    # A half-typed line may well be wrong, and an error message would land in the middle of it.
    with redirect_stdout(printed), redirect_stderr(io.StringIO()), suppress(Exception, SystemExit):
        _run_hydra(["-sc", "query=bash", *(f"--config-dir={folder}" for folder in folders[-1:])])
    return [key + earlier + each[len(key) :] for each in printed.getvalue().split() if each.startswith(key)]


def _run_hydra(arguments: Sequence[str]) -> None:
    from dehaze_lightning.cli.hydra_entry import run_hydra

    run_hydra(arguments)
