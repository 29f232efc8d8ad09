"""Dehazing image files and folders."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dehaze_lightning.errors import DataError
from dehaze_lightning.images.files import find_images, read_image, write_png
from dehaze_lightning.inference.dehazer import Dehazer
from dehaze_lightning.terminal import listing


@dataclass(frozen=True)
class PhotoJob:
    source: Path
    result: Path

    def run(self, dehazer: Dehazer) -> None:
        image = read_image(self.source)
        try:
            dehazed = dehazer(image)
        except DataError as error:
            raise DataError(f"{self.source}: {error}") from error
        write_png(self.result, dehazed)


def plan_photos(inputs: Sequence[Path], out: Path, *, overwrite: bool) -> list[PhotoJob]:
    """Give each image a PNG under `out`, with its stem and its place in the folder that it was found in.

    Where names would collide, they gain their input folder (`day1/a.png`) or keep their suffix (`a.jpg.png`).
    """
    found = _gather(inputs, out)
    names = {source: source.relative_to(base) for source, base in found.items()}
    for source in _colliding(names):
        names[source] = found[source].resolve().name / names[source]
    results = {source: name.with_suffix(".png") for source, name in names.items()}
    for source in _colliding(results):
        results[source] = Path(f"{names[source]}.png")
    if clashes := _colliding(results):
        raise DataError(f"These would share a result's name; dehaze them apart:\n{listing(clashes)}")

    existing = [out / result for result in results.values() if (out / result).exists()]
    originals = {source.resolve() for source in found} if existing else set()
    if endangered := [result for result in existing if result.resolve() in originals]:
        raise DataError(f"Results would replace these inputs; choose another output folder:\n{listing(endangered)}")
    if existing and not overwrite:
        raise DataError(f"These results exist; add --overwrite to replace them:\n{listing(existing)}")
    return [PhotoJob(source, out / result) for source, result in results.items()]


def _gather(inputs: Sequence[Path], out: Path) -> dict[Path, Path]:
    """Each image, with the folder that its result's name is relative to."""
    found: dict[Path, Path] = {}
    real_out = out.resolve()
    for path in inputs:
        if path.is_dir():
            images = find_images(path, skip=lambda folder: folder.resolve() == real_out)
            if not images:
                raise DataError(f"{path} holds no images.")
            found |= dict.fromkeys(images, path)
        elif path.exists():
            found.setdefault(path, path.parent)
        else:
            raise DataError(f"{path} does not exist.")
    return found


def _colliding(names: Mapping[Path, Path]) -> list[Path]:
    """Letter case is ignored, as it is by the file systems of Windows and macOS."""
    uses = Counter(str(name).casefold() for name in names.values())
    return [source for source, name in names.items() if uses[str(name).casefold()] > 1]
