"""The same images as each row dehazes them. Pictures are encoded as they are made, so that few are held whole."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from dehaze_lightning.errors import DataError
from dehaze_lightning.images.files import find_images, read_image
from dehaze_lightning.images.pixels import UINT8, to_depth
from dehaze_lightning.images.sheets import Picture
from dehaze_lightning.inference.dehazer import Dehazer
from dehaze_lightning.inference.weights import open_network
from dehaze_lightning.studies.report.findings import REMAKING, Findings, Scored
from dehaze_lightning.studies.report.retesting import has_weights
from dehaze_lightning.terminal import say, with_progress
from dehaze_lightning.training.run_folder import RunFolder

MAX_PHOTOS = 12
MAX_PICTURED_ROWS = 16
_PAGE_PIXELS = 250e6  # for all versions of all photographs together, which is about 50 MB as JPEG
_THUMBNAIL_SIDE = 320


@dataclass(frozen=True)
class Version:
    """Each picture is a data address."""

    caption: str
    thumbnail: str
    close_up: str | None = None
    whole: str | None = None  # None if the thumbnail is all that there is


@dataclass
class Gallery:
    """One image: hazy first, then each row's, then clear if there is one."""

    name: str
    size: tuple[int, int]  # the width and height of the largest picture that the page holds
    is_reduced: bool
    window: tuple[float, float, float, float] | None = None  # where the close-ups are from
    versions: list[Version] = field(default_factory=list)


def _encoded(image: np.ndarray, kind: str = "jpeg") -> str:
    options = [cv2.IMWRITE_JPEG_QUALITY, 90] if kind == "jpeg" else []
    contents = cv2.imencode(f".{kind}", image[..., ::-1], options)[1]
    return f"data:image/{kind};base64,{base64.b64encode(contents.tobytes()).decode()}"


def _scaled(image: np.ndarray, zoom: float) -> np.ndarray:
    size = [max(1, round(side * zoom)) for side in image.shape[1::-1]]
    return to_depth(cv2.resize(image, size, interpolation=cv2.INTER_AREA) if zoom < 1 else image, UINT8)


def _shown(findings: Findings, data: str) -> list[tuple[str, Scored]]:
    """Each row's lowest seed, so that no picture is chosen for its looks."""
    return [
        (row.label + f", seed {entry.scored[0].seed}" * bool(entry.runs), entry.scored[0])
        for row, entry in findings.on(data)
        if entry.scored
    ][:MAX_PICTURED_ROWS]


def scored_galleries(findings: Findings, data: str) -> list[Gallery]:
    """From the small pictures that were stored when each model was scored."""

    def version(caption: str, picture: Picture, role: str) -> Version:
        return Version(caption, _encoded(picture.overviews[role]), _encoded(picture.close_ups[role], "png"))

    galleries: dict[int, Gallery] = {}
    for caption, scored in _shown(findings, data):
        folder = RunFolder(scored.folder)
        with findings.noting_damage(folder.samples, REMAKING):
            for number, picture in enumerate(folder.read_samples()):
                if number not in galleries:
                    ends = [version(picture.captions[role], picture, role) for role in ("hazy", "clear")]
                    height, width = picture.overviews["hazy"].shape[:2]
                    left, top, across, down = map(float, picture.window)
                    galleries[number] = Gallery(picture.name, (width, height), True, (left, top, across, down), ends)
                score = picture.captions["dehazed"].removeprefix("dehazed")
                galleries[number].versions.insert(-1, version(caption + score, picture, "dehazed"))
    return list(galleries.values())


def choose_photos(folder: Path) -> list[Path]:
    paths = find_images(folder) if folder.is_dir() else []
    if not paths:
        raise DataError(f"{folder} is not a folder of images.")
    if len(paths) > MAX_PHOTOS:
        say(f"Showing {MAX_PHOTOS} of the {len(paths)} photographs, evenly spaced.")
    count = min(len(paths), MAX_PHOTOS)
    return [paths[index * len(paths) // count] for index in range(count)]


def photo_galleries(findings: Findings, photos: Sequence[Path], trust: Sequence[str]) -> list[Gallery]:
    """For photographs that have no clear image, and so no score. They keep their size unless the page would be huge."""
    models: dict[str, str] = {}
    for data in findings.data_sets:
        for caption, scored in _shown(findings, data.name):
            if scored.model not in models and (
                not Path(scored.model).is_dir() or has_weights(findings, Path(scored.model))
            ):
                models[scored.model] = caption + f", trained on {data.name}" * (caption in models.values())
    dehazers = [(caption, Dehazer(open_network(model, trust=trust))) for model, caption in models.items()]
    galleries = []
    for path in with_progress(photos if dehazers else (), "Dehazing photographs", len(photos)):
        hazy = read_image(path)
        share = _PAGE_PIXELS / len(photos) / (len(dehazers) + 1)
        zoom = math.sqrt(share / (hazy.shape[0] * hazy.shape[1]))
        height, width = _scaled(hazy, zoom).shape[:2]
        gallery = Gallery(path.name, (width, height), is_reduced=zoom < 1)
        for caption, dehazer in [("hazy", None), *dehazers]:
            image = _scaled(dehazer(hazy) if dehazer else hazy, zoom)
            thumbnail = _scaled(image, _THUMBNAIL_SIDE / max(width, height))
            gallery.versions.append(Version(caption, _encoded(thumbnail), whole=_encoded(image)))
        galleries.append(gallery)
    return galleries
