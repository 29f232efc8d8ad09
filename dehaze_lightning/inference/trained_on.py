"""Telling which of the images that a model is scored on it has been trained on."""

from collections.abc import Sequence
from pathlib import Path

from dehaze_lightning.data.pairs import Pair
from dehaze_lightning.inference.weights import BUILT_IN
from dehaze_lightning.run_files import RunFiles
from dehaze_lightning.storage import read_document
from dehaze_lightning.terminal import counted


def trained_on(model: str, pairs: Sequence[Pair]) -> list[str]:
    """The names of the pairs whose clear image was a training target, if the model still lies in its run folder."""
    if model in BUILT_IN:
        return []
    split = read_document(RunFiles.around(Path(model).expanduser()).split) or {"train": []}
    targets = {_clear_part(entry["content"]) for entry in split["train"]}
    return [pair.name for pair in pairs if _clear_part(pair.content) in targets]


def training_notes(seen: Sequence[str], pairs: Sequence[Pair]) -> list[str]:
    note = f"The model was trained on {len(seen)} of these {counted(len(pairs), 'pair')}: this is not a test."
    return [note] if seen else []


def _clear_part(content: str) -> str:
    """The content of a pair of files reads HAZY:CLEAR, and that of a tile adds #PLACE."""
    return content.partition("#")[0].rpartition(":")[2]
