"""`dehaze eval`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from dehaze_lightning.cli.options import (
    Accept,
    ClearDir,
    DataDir,
    Device,
    Fast,
    HazyDir,
    Json,
    Metrics,
    ProtocolName,
    SelfEnsemble,
    SetName,
    SkipFaulty,
    Tile,
    Trust,
    print_json,
)


class Part(StrEnum):
    auto = "auto"
    train = "train"
    val = "val"
    test = "test"
    all = "all"


def evaluate(
    data_dir: DataDir = None,
    model: Annotated[str | None, typer.Option(help="A run folder, a weights file, starter, dcp or identity.")] = None,
    outputs: Annotated[Path | None, typer.Option(help="Score this folder of another tool's results instead.")] = None,
    no_reference: Annotated[
        bool, typer.Option("--no-reference", help="Measure images or videos that have no clear version.")
    ] = False,
    split: Annotated[Part, typer.Option(help="auto is the test part if the data has one, else all.")] = Part.auto,
    protocol: ProtocolName = "standard",
    metric: Metrics = None,
    hazy: HazyDir = None,
    clear: ClearDir = None,
    set_name: SetName = None,
    skip_faulty: SkipFaulty = False,
    accept: Accept = None,
    csv: Annotated[Path | None, typer.Option(help="Also write each image's scores to this new file.")] = None,
    tile: Tile = None,
    whole: Annotated[bool, typer.Option("--whole", help="Never tile a large image, whatever memory it takes.")] = False,
    fast: Fast = False,
    self_ensemble: SelfEnsemble = False,
    device: Device = "auto",
    trust: Trust = None,
    as_json: Json = False,
) -> None:
    """Score a model on hazy and clear pairs."""
    from dehaze_lightning import DehazeError, load
    from dehaze_lightning.data.folders.source import pairs_to_score
    from dehaze_lightning.data.folders.survey import Location
    from dehaze_lightning.inference import evaluation
    from dehaze_lightning.inference.no_reference import measure_haze
    from dehaze_lightning.inference.outputs import StoredOutputs
    from dehaze_lightning.inference.restoring import ModelOutputs
    from dehaze_lightning.inference.trained_on import trained_on, training_notes
    from dehaze_lightning.metrics.named import named_metrics
    from dehaze_lightning.metrics.protocols import find_protocol
    from dehaze_lightning.terminal import listing, say

    if csv is not None and csv.exists():
        raise DehazeError(f"{csv} exists. Choose another name for --csv.")
    if (model is None) == (outputs is None) or (no_reference and (model is None or data_dir is None)):
        raise DehazeError("Give either --model or --outputs. --no-reference needs --model and DATA_DIR.")
    if whole and (tile or fast):
        raise DehazeError("--whole cannot be used with --tile or --fast.")
    if (whole or self_ensemble) and (outputs or no_reference):
        raise DehazeError("--whole and --self-ensemble are for a model on pairs, not for --outputs or --no-reference.")
    scoring, subject = find_protocol(protocol), model or str(outputs)
    dehazer = load(model or "identity", device=device, trust=trust or (), fast=fast, tile=tile)
    metrics = named_metrics(metric or ())
    notes: list[str] = []
    if no_reference and data_dir:
        scores, part = measure_haze(dehazer, data_dir, metrics), "all"
    else:
        location = Location(data_dir, hazy, clear, public_set=set_name)
        pairs, part, notes = pairs_to_score(location, split.value, skip_faulty=skip_faulty, accept=accept)
        if model:
            notes += training_notes(trained_on(model, pairs), pairs)
        if notes:
            say(listing(notes))
        if whole:
            evaluation.check_sizes(pairs)
        restore: evaluation.Restorer = ModelOutputs(dehazer, whole=whole, self_ensemble=self_ensemble)
        if outputs:
            restore = StoredOutputs(outputs.expanduser(), pairs)
        scores = evaluation.evaluate(restore, pairs, scoring, metrics=metrics)
    if csv is not None:
        scores.write_csv(csv)
    if as_json:
        print_json(scores.summary() | {"split": part, "model": subject, "notes": notes, "images": scores.per_image()})
    else:
        typer.echo(f"{subject} on {part} images:\n{evaluation.describe_scores(scores.summary())}")
