"""`dehaze export`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from dehaze_lightning.cli.options import Trust


def export(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A run folder, a weights file or starter.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="The .onnx file to write.")],
    size: Annotated[
        str | None, typer.Option(metavar="WIDTHxHEIGHT", help="Fix the images' size, as some runtimes need.")
    ] = None,
    batch: Annotated[int | None, typer.Option(min=1, help="Fix the batch's size. With --size, it is 1.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier export.")] = False,
    trust: Trust = None,
) -> None:
    """Write a model as ONNX, for batches and images of any size."""
    from dehaze_lightning.errors import ConfigError
    from dehaze_lightning.inference.export import export_onnx
    from dehaze_lightning.inference.weights import open_network
    from dehaze_lightning.terminal import say

    out = out.expanduser()
    if out.suffix.lower() != ".onnx":
        raise ConfigError(f"{out} must end in .onnx.")
    if out.exists() and not overwrite:
        raise ConfigError(f"{out} exists; add --overwrite to replace it.")
    sides = None if size is None else re.fullmatch(r"([1-9]\d{0,4})[xX]([1-9]\d{0,4})", size)
    if size is not None and not sides:
        raise ConfigError(f"--size takes a width and a height, such as 1280x720, not {size}.")
    fixed = (int(sides[2]), int(sides[1])) if sides else None
    network = open_network(model, trust=trust or ())
    difference = export_onnx(network, out, size=fixed, batch=batch or (1 if fixed else None))
    say(f"Wrote {out}. On test scenes, ONNX Runtime differs from predict by at most {difference:.1e}.")
    say("Run it in fp32. OpenVINO may choose less unless it is given INFERENCE_PRECISION_HINT=f32.")
