"""Scoring a model on pairs: whole images, in fp32, beside the hazy input's own score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from dehaze_lightning.data.cache import LatestPair
from dehaze_lightning.data.pairs import Pair
from dehaze_lightning.errors import DataError
from dehaze_lightning.images.pixels import to_image, to_tensor
from dehaze_lightning.images.sheets import Picture
from dehaze_lightning.inference.dehazer import Dehazer, check_size
from dehaze_lightning.metrics.protocols import Protocol, Scores, beside, find_protocol, mean_scores
from dehaze_lightning.storage import csv_text, read_document, write_text
from dehaze_lightning.terminal import counted, with_progress


@dataclass(frozen=True)
class Evaluation:
    protocol: Protocol
    names: list[str]
    dehazed: list[Scores]
    hazy: list[Scores]
    pictures: list[Picture]  # hazy, dehazed and clear, for a few pairs

    def summary(self) -> dict[str, object]:
        return {
            **mean_scores(self.dehazed)._asdict(),
            "count": len(self.names),
            "protocol": self.protocol.name,
            "hazy_input": mean_scores(self.hazy)._asdict(),
        }

    def per_image(self) -> list[dict[str, object]]:
        return [
            {"image": name, **beside(dehazed, hazy)}
            for name, dehazed, hazy in zip(self.names, self.dehazed, self.hazy, strict=True)
        ]

    def write_csv(self, path: Path) -> None:
        rows = [row | {"protocol": self.protocol.name} for row in self.per_image()]
        write_text(path, csv_text([rows[0].keys(), *(row.values() for row in rows)]))


def check_sizes(pairs: Sequence[Pair]) -> None:
    for pair in pairs:
        try:
            check_size(*pair.size)
        except DataError as error:
            raise DataError(f"{pair.name}: {error}") from error


def evaluate(dehazer: Dehazer, pairs: Sequence[Pair], protocol: Protocol, *, pictures: int = 0) -> Evaluation:
    check_sizes(pairs)
    evaluation = Evaluation(protocol, [pair.name for pair in pairs], [], [], [])
    pictured = {index * len(pairs) // pictures for index in range(pictures)}
    read = LatestPair()
    for index, pair in enumerate(with_progress(pairs, "Scoring", len(pairs))):
        hazy, clear = (to_tensor(image).to(dehazer.device) for image in pair.whole(read))
        output = dehazer.run(hazy[None])[0]
        evaluation.dehazed.append(protocol.score(output, clear))
        evaluation.hazy.append(protocol.score(hazy, clear))
        if index in pictured:
            evaluation.pictures.append(
                before_and_after(pair.name, hazy, output, clear, evaluation.hazy[-1], evaluation.dehazed[-1])
            )
    return evaluation


def before_and_after(name: str, hazy: Tensor, output: Tensor, clear: Tensor, before: Scores, after: Scores) -> Picture:
    images = {"hazy": to_image(hazy), "dehazed": to_image(output), "clear": to_image(clear)}
    captions = {"hazy": f"hazy, {before.psnr:.2f} dB", "dehazed": f"dehazed, {after.psnr:.2f} dB", "clear": "clear"}
    return Picture.of(name, images, guide="clear", captions=captions)


def describe_scores(summary: Mapping[str, Any]) -> str:
    """An `Evaluation.summary` for the terminal."""
    dehazed, hazy = Scores(*(summary[key] for key in Scores._fields)), Scores(**summary["hazy_input"])
    protocol = find_protocol(summary["protocol"])
    return (
        f"  dehazed     {dehazed}  ({dehazed.psnr - hazy.psnr:+.2f} dB)\n"
        f"  hazy input  {hazy}\n"
        f"  protocol    {protocol.name}: {protocol.description}; mean of {counted(summary['count'], 'image')}"
    )


def count_trained_on(model: str, pairs: Sequence[Pair]) -> int:
    """How many of `pairs` a model was trained on, if it still lies in its run folder."""
    path = Path(model).expanduser()
    folder = path.parent.parent if path.parent.name == "checkpoints" else path.parent if path.is_file() else path
    split = read_document(folder / "split.json") or {"train": []}
    trained = {entry["content"] for entry in split["train"]}
    return sum(pair.content in trained for pair in pairs)
