"""The same images as each configuration dehazes them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from dehaze_lightning.errors import DataError
from dehaze_lightning.images.files import find_images, read_image
from dehaze_lightning.images.sheets import Picture
from dehaze_lightning.inference.dehazer import Dehazer
from dehaze_lightning.inference.weights import open_network
from dehaze_lightning.studies.report.findings import Findings, Row
from dehaze_lightning.terminal import say, with_progress
from dehaze_lightning.training.run_folder import RunFolder

MAX_PHOTOS = 12
_MAX_ROWS = 16


@dataclass(frozen=True)
class Version:
    caption: str
    overview: np.ndarray
    close_up: np.ndarray


@dataclass
class Gallery:
    """One image: hazy first, then each configuration's, then clear if there is one."""

    name: str
    window: tuple[float, float, float, float]
    versions: list[Version] = field(default_factory=list)

    def add(self, caption: str, picture: Picture, role: str) -> None:
        self.versions.append(Version(caption, picture.overviews[role], picture.close_ups[role]))


def _shown_runs(findings: Findings, data: str) -> list[tuple[Row, int, RunFolder]]:
    """Each row's lowest seed, so that no picture is chosen for its looks."""
    firsts = [(row, row.entries[data].finished[0][0]) for row in findings.rows if row.entries[data].finished]
    return [(row, cell.seed, RunFolder(cell.folder)) for row, cell in firsts[:_MAX_ROWS]]


def scored_galleries(findings: Findings, data: str) -> list[Gallery]:
    galleries: dict[int, Gallery] = {}
    clear: dict[int, Picture] = {}
    for row, seed, folder in _shown_runs(findings, data):
        for number, picture in enumerate(folder.read_samples()):
            if number not in galleries:
                galleries[number], clear[number] = Gallery(picture.name, picture.window), picture
                galleries[number].add(picture.captions["hazy"], picture, "hazy")
            score = picture.captions["dehazed"].removeprefix("dehazed")
            galleries[number].add(f"{row.name}, seed {seed}{score}", picture, "dehazed")
    for number, gallery in galleries.items():
        gallery.add("clear", clear[number], "clear")
    return list(galleries.values())


def choose_photos(folder: Path) -> list[Path]:
    paths = find_images(folder) if folder.is_dir() else []
    if not paths:
        raise DataError(f"{folder} is not a folder of images.")
    if len(paths) > MAX_PHOTOS:
        say(f"Showing {MAX_PHOTOS} of the {len(paths)} photographs, evenly spaced.")
    count = min(len(paths), MAX_PHOTOS)
    return [paths[index * len(paths) // count] for index in range(count)]


def photo_galleries(findings: Findings, data: str, photos: Sequence[Path], trust: Sequence[str]) -> list[Gallery]:
    """For photographs that have no clear image, and so no score."""
    dehazers = [
        (f"{row.name}, seed {seed}", Dehazer(open_network(folder.path, trust=trust)))
        for row, seed, folder in _shown_runs(findings, data)
    ]
    galleries = []
    for path in with_progress(photos if dehazers else (), "Dehazing photographs", len(photos)):
        hazy = read_image(path)
        for number, (caption, dehazer) in enumerate(dehazers):
            picture = Picture.of(path.name, {"hazy": hazy, "dehazed": dehazer(hazy)}, guide="hazy", captions={})
            if number == 0:
                galleries.append(Gallery(picture.name, picture.window))
                galleries[-1].add("hazy", picture, "hazy")
            galleries[-1].add(caption, picture, "dehazed")
    return galleries
