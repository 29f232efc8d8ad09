"""`dehaze figure`."""

from pathlib import Path
from typing import Annotated

import typer

from dehaze_lightning.cli.options import (
    Accept,
    ClearDir,
    DataOption,
    Device,
    HazyDir,
    Metrics,
    ProtocolName,
    SelfEnsemble,
    SetName,
    SkipFaulty,
    Trust,
)
from dehaze_lightning.errors import ConfigError


def figure(
    models: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL...", help="Run folders, weights files, starter, dcp, or folders of another tool's results."
        ),
    ],
    data: DataOption = None,
    image: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A hazy image, by default the first. Repeat for more rows.")
    ] = None,
    box: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LEFT,TOP,WIDTH,HEIGHT",
            help="The pixels to enlarge: once, or once for each image. By default, those with most detail.",
        ),
    ] = None,
    out: Annotated[Path, typer.Option("--out", "-o", help="A .pdf or .png file.")] = Path("figure.pdf"),
    name: Annotated[
        list[str] | None, typer.Option(metavar="MODEL=TEXT", help="A column's heading, as in runs/a=Ours. Repeatable.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
    protocol: ProtocolName = "standard",
    metric: Metrics = None,
    self_ensemble: SelfEnsemble = False,
    hazy: HazyDir = None,
    clear: ClearDir = None,
    set_name: SetName = None,
    skip_faulty: SkipFaulty = False,
    accept: Accept = None,
    device: Device = "auto",
    trust: Trust = None,
) -> None:
    """Draw methods side by side for a paper, with an enlarged box and each one's scores."""
    from dehaze_lightning.data.folders.location import Location
    from dehaze_lightning.inference.figure import comparing
    from dehaze_lightning.inference.figure.drawing import draw
    from dehaze_lightning.inference.figure.panels import Box
    from dehaze_lightning.inference.restoring import ModelOutputs
    from dehaze_lightning.metrics.measures import MEASURES
    from dehaze_lightning.metrics.named import named_metrics
    from dehaze_lightning.metrics.own_metrics import describe_metrics
    from dehaze_lightning.metrics.protocols import find_protocol
    from dehaze_lightning.studies.figure_headings import headings_for

    out = out.expanduser()
    if out.suffix.lower() not in (".pdf", ".png"):
        raise ConfigError(f"The figure is written as .pdf or .png, and {out} is neither.")
    if out.exists() and not overwrite:
        raise ConfigError(f"{out} exists. Choose another name with -o, or add --overwrite.")
    if data is None and hazy is None:
        raise ConfigError("Say where the pairs are, with --data DIR or with --hazy and --clear.")
    scoring, boxes = find_protocol(protocol), [Box.parse(each) for each in box or ()]
    headings, metrics = headings_for(models, name or ()), named_metrics(metric or ())
    pairs = comparing.choose_pairs(
        Location(data, hazy, clear, public_set=set_name), image or (), skip_faulty=skip_faulty, accept=accept
    )
    rows = comparing.start_rows(pairs, boxes, scoring, metrics)
    lines = [f"  {row.pair.name}, box {','.join(map(str, row.box))}" for row in rows]
    for model, heading in zip(models, headings, strict=True):
        method = comparing.open_method(model, pairs, trust=trust or (), device=device, self_ensemble=self_ensemble)
        comparing.add_method(rows, method, scoring, metrics)
        lines.append(
            f"  {heading}: {model}, protocol {protocol}{method.made if isinstance(method, ModelOutputs) else ''}"
        )
    draw(rows, headings, {key: MEASURES[key] for key in ("psnr", "ssim")} | describe_metrics(metrics), out)
    typer.echo("\n".join([f"Wrote {out}", *lines]))
