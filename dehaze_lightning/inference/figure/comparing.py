"""Running each method on the figure's images."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from dehaze_lightning.data.folders.location import Location
from dehaze_lightning.data.folders.source import pairs_to_score
from dehaze_lightning.data.pairs import Pair
from dehaze_lightning.errors import ConfigError, DataError
from dehaze_lightning.images.files import find_images, read_image
from dehaze_lightning.inference.dehazer import Dehazer
from dehaze_lightning.inference.evaluation import Restorer
from dehaze_lightning.inference.figure.panels import Box, Panel, Row, find_pair, pairs_named
from dehaze_lightning.inference.outputs import StoredOutputs
from dehaze_lightning.inference.restoring import ModelOutputs
from dehaze_lightning.inference.trained_on import trained_on
from dehaze_lightning.inference.weights import BUILT_IN, open_network
from dehaze_lightning.metrics.protocols import Protocol
from dehaze_lightning.metrics.strips import as_pixels
from dehaze_lightning.run_files import RunFiles
from dehaze_lightning.terminal import say, with_progress

if TYPE_CHECKING:
    from torchmetrics import Metric


def choose_pairs(
    location: Location, names: Sequence[str], *, skip_faulty: bool, accept: list[str] | None
) -> list[Pair]:
    """Images are looked for in the data's test part first, because its other parts may use the same names."""
    survey = partial(pairs_to_score, skip_faulty=skip_faulty, accept=accept)
    pairs = _pairs(location, partial(survey, part="auto"))
    found = {name: find_pair(name, pairs) for name in names if pairs_named(name, pairs)}
    others = _pairs(location, partial(survey, part="all")) if set(names) - set(found) else []
    return [found.get(name) or find_pair(name, others) for name in names] or [pairs[0]]


def _pairs(location: Location, survey: Callable[[Location], tuple[Sequence[Pair], str, list[str]]]) -> Sequence[Pair]:
    """A figure averages nothing, so it can take images from several sets, such as SOTS/indoor and SOTS/outdoor."""
    if _is_one_set(location) or location.hazy or not location.root or not location.root.is_dir():
        return survey(location)[0]
    inner = {folder.name: replace(location, root=folder) for folder in sorted(location.root.glob("*/"))}
    pairs = [
        replace(pair, name=f"{name}/{pair.name}")  # type: ignore[type-var]
        for name, each in inner.items()
        if _is_one_set(each)
        for pair in survey(each)[0]
    ]
    return pairs or survey(location)[0]  # which says what is wrong


def _is_one_set(location: Location) -> bool:
    try:
        return bool(location.match().found)
    except DataError:
        return False


def start_rows(
    pairs: Sequence[Pair], boxes: Sequence[Box], protocol: Protocol, metrics: Mapping[str, Metric]
) -> list[Row]:
    """A row for each pair, with the panels of its hazy and its clear image."""
    if len(boxes) not in (0, 1, len(pairs)):
        raise ConfigError(f"Give one --box for all images, or one for each: there are {len(boxes)} for {len(pairs)}.")
    rows = []
    for number, pair in enumerate(pairs):
        hazy, clear = pair.whole(read_image)
        box = boxes[number % len(boxes)] if boxes else Box.of_most_detail(clear)
        box.check_inside(pair)
        before = Panel.scored(as_pixels(hazy, torch.device("cpu")), clear, box, protocol, metrics)
        rows.append(Row(pair, box, [before, Panel.of(clear, box, {})]))
    return rows


def open_method(
    source: str, pairs: Sequence[Pair], *, trust: Sequence[str], device: str, self_ensemble: bool
) -> Restorer:
    """A model as `eval` opens it, or a folder of images that another tool made."""
    folder = Path(source).expanduser()
    is_folder = source not in BUILT_IN and folder.is_dir()
    if is_folder and not RunFiles(folder).weights.exists() and not any(folder.rglob("*.ckpt")) and find_images(folder):
        return StoredOutputs(folder, pairs)
    if seen := trained_on(source, pairs):
        say(f"{source} was trained on {', '.join(seen)}: this is not a test.")
    return ModelOutputs(Dehazer(open_network(source, trust=trust), device=device), self_ensemble=self_ensemble)


def add_method(rows: Sequence[Row], restore: Restorer, protocol: Protocol, metrics: Mapping[str, Metric]) -> None:
    """Put a method's panel into each row, before the clear image's."""
    for row in with_progress(rows, "Dehazing", len(rows)):
        hazy, clear = row.pair.whole(read_image)
        row.panels.insert(-1, Panel.scored(restore(row.pair, hazy), clear, row.box, protocol, metrics))
