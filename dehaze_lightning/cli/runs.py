"""`dehaze runs`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.filesize import decimal

from dehaze_lightning.cli.options import Json, print_json
from dehaze_lightning.errors import RunError
from dehaze_lightning.terminal import counted, listing, say

if TYPE_CHECKING:
    from dehaze_lightning.run_listing import ListedRun

_USUAL_FOLDER = Path("runs")


def runs(
    folders: Annotated[
        list[Path] | None, typer.Argument(metavar="[FOLDER]...", help="Where to look, at any depth. By default, runs.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List runs, with their state, scores and size on disk."""
    from dehaze_lightning.run_listing import list_runs

    roots = [folder.expanduser() for folder in folders or []]
    if missing := [root for root in roots if not root.is_dir()]:
        raise RunError(f"{missing[0]} is not a folder.")
    found = list_runs(roots := roots or [_USUAL_FOLDER])
    if as_json:
        print_json([asdict(run) for run in found])
    elif found:
        typer.echo(_table(found))
        states = ", ".join(f"{count:,} {state}" for state, count in Counter(run.state for run in found).most_common())
        say(f"{counted(len(found), 'run')} in {decimal(sum(run.bytes for run in found))}: {states}.")
        if faults := [_on_one_line(run.error or "") for run in found if run.state == "damaged"]:
            say(listing(faults))
    else:
        say(f"There are no runs in {', '.join(map(str, roots))}.")


def _table(found: Sequence["ListedRun"]) -> str:
    """The folder comes last and is never cut, so that it can be copied however narrow the terminal is."""
    rows: list[tuple[str, ...]] = [("state", "steps", "val dB", "test dB", "size", "folder")]
    for run in found:
        scores = ("-" if psnr is None else f"{psnr:.2f}" for psnr in (run.val_psnr, run.test_psnr))
        rows.append((run.state, _steps(run), *scores, decimal(run.bytes), _on_one_line(run.folder)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([state.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), folder])
        for state, *figures, folder in rows
    )


def _steps(run: "ListedRun") -> str:
    if run.steps is None:
        return "-"
    return f"{run.steps:,}" + ("" if run.planned_steps in (None, run.steps) else f"/{run.planned_steps:,}")


def _on_one_line(text: str) -> str:
    """A terminal would obey the control characters in a folder's name."""
    return "".join(repr(letter)[1:-1] if letter < " " or "\x7f" <= letter <= "\x9f" else letter for letter in text)
