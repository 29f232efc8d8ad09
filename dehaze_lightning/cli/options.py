"""Arguments that several commands share."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer


def _home(path: Path | None) -> Path | None:
    """Shells do not expand the `~` of `--hazy=~/x`."""
    return path and path.expanduser()


DataDir = Annotated[
    Path | None, typer.Argument(metavar="DATA_DIR", help="A folder of pairs, or a CSV file of them.", callback=_home)
]
DataOption = Annotated[
    Path | None, typer.Option("--data", metavar="DIR", help="A folder of pairs, in any known layout.", callback=_home)
]
HazyDir = Annotated[Path | None, typer.Option("--hazy", help="The hazy folder, in another layout.", callback=_home)]
ClearDir = Annotated[Path | None, typer.Option("--clear", help="The clear folder, in another layout.", callback=_home)]
Accept = Annotated[
    list[str] | None,
    typer.Option(metavar="KIND", help="Keep pairs that seem wrong: copies, swapped, mismatched or dark."),
]
SetName = Annotated[str | None, typer.Option("--set", help="Read the folder as this public set, such as nh_haze.")]
SkipFaulty = Annotated[bool, typer.Option("--skip-faulty", help="Leave out faulty files, naming them.")]
Model = Annotated[str, typer.Option(help="A run folder, a weights file, starter, dcp or identity.")]
Fast = Annotated[bool, typer.Option("--fast", help="Run the network at low resolution.")]
Tile = Annotated[int | None, typer.Option(metavar="PIXELS", help="Dehaze in tiles of at most this side.")]
SelfEnsemble = Annotated[
    bool, typer.Option("--self-ensemble", help="Average the outputs for an image's eight flips and turns.")
]
Metrics = Annotated[
    list[str] | None,
    typer.Option(
        "--metric",
        metavar="NAME[=FILE]",
        help="Add a measure: lpips, lpips_alex, psnr_y, ssim_y, niqe, niqe_y, fade, or a YAML file. Repeat for more.",
    ),
]
ProtocolName = Annotated[str, typer.Option("--protocol", help="standard or gunet.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or mps.")]
Trust = Annotated[
    list[str] | None, typer.Option(metavar="PACKAGE", help="Let the model use network classes from this package.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]


def print_json(document: Any) -> None:
    typer.echo(json.dumps(document, indent=2, allow_nan=False))
