"""`dehaze eval`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from dehaze_lightning.cli.options import ClearDir, DataDir, Device, HazyDir, Json, Model, SetName, Trust, print_json


class Part(StrEnum):
    auto = "auto"
    train = "train"
    val = "val"
    test = "test"
    all = "all"


def evaluate(
    model: Model,
    data_dir: DataDir = None,
    split: Annotated[Part, typer.Option(help="auto is the test part if the data has one, else all.")] = Part.auto,
    protocol: Annotated[str, typer.Option(help="standard or gunet.")] = "standard",
    hazy: HazyDir = None,
    clear: ClearDir = None,
    set_name: SetName = None,
    skip_faulty: Annotated[bool, typer.Option("--skip-faulty", help="Leave out faulty files, naming them.")] = False,
    csv: Annotated[Path | None, typer.Option(help="Also write each image's scores to this new file.")] = None,
    device: Device = "auto",
    trust: Trust = None,
    as_json: Json = False,
) -> None:
    """Score a model on hazy and clear pairs."""
    from dehaze_lightning import DehazeError, load
    from dehaze_lightning.data.folders.source import pairs_to_score
    from dehaze_lightning.data.folders.survey import Location
    from dehaze_lightning.inference import evaluation
    from dehaze_lightning.metrics.protocols import find_protocol
    from dehaze_lightning.terminal import counted, listing, say

    if csv is not None and csv.exists():
        raise DehazeError(f"{csv} exists. Choose another name for --csv.")
    scoring, dehazer = find_protocol(protocol), load(model, device=device, trust=trust or ())
    location = Location(data_dir, hazy, clear, public_set=set_name)
    pairs, part, notes = pairs_to_score(location, split.value, skip_faulty=skip_faulty)
    if seen := evaluation.count_trained_on(model, pairs):
        notes.append(f"The model was trained on {seen} of these {counted(len(pairs), 'pair')}, so this is not a test.")
    if notes:
        say(listing(notes))
    scores = evaluation.evaluate(dehazer, pairs, scoring)
    if csv is not None:
        scores.write_csv(csv)
    if as_json:
        print_json(scores.summary() | {"split": part, "model": model, "notes": notes, "images": scores.per_image()})
    else:
        typer.echo(f"{model} on {part} pairs:\n{evaluation.describe_scores(scores.summary())}")
