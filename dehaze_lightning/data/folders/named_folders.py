"""Finding pairs in folders whose names the user gave, as with `data.hazy=A data.clear=B`."""

from collections.abc import Iterator
from pathlib import Path

from dehaze_lightning.data.folders.layouts import Side, Subset, existing_folder
from dehaze_lightning.data.folders.names import fold, named_part
from dehaze_lightning.errors import ConfigError, DataError
from dehaze_lightning.images.files import find_images, walk


def named_subsets(root: Path | None, hazy: Path, clear: Path) -> list[Subset]:
    """The names hold in every part under `root`: `A` finds `train/A`, `test/A` and `trainA`."""
    subsets = subsets_in_parts(root, hazy, clear) if root else []
    hazy, clear = (root or Path()) / hazy, (root or Path()) / clear
    if root and subsets:
        return [Subset(root, *_sides(hazy, clear)), *subsets] if hazy.is_dir() and clear.is_dir() else subsets
    return [Subset(hazy, *_sides(hazy, clear))]


def subsets_in_parts(root: Path, hazy: Path, clear: Path) -> list[Subset]:
    """A part that has only one of the two folders is kept, so that its files are reported as unpaired."""
    if hazy.is_absolute() or clear.is_absolute() or ".." in (*hazy.parts, *clear.parts):
        return []
    # Where the folders lie right under the root, others of their names are more likely to be backups than data.
    only_parts = (root / hazy).is_dir()
    folders = [
        folder for folder, _ in walk(existing_folder(root), lambda folder: only_parts and not _is_in_part(folder, root))
    ]
    hazy_folders, clear_folders = (dict(_places(root, folders, name)) for name in (hazy, clear))
    subsets = []
    for place in dict.fromkeys((*hazy_folders, *clear_folders)):
        holder, part = place
        if place in hazy_folders and place in clear_folders:
            subsets.append(Subset(root, *_sides(hazy_folders[place], clear_folders[place]), part))
        elif part or named_part(holder.name):
            found = hazy_folders.get(place), clear_folders.get(place)
            one, other = (Side(each, find_images(each)) if each else Side.missing(holder) for each in found)
            subsets.append(Subset(root, one, other, part))
    return subsets if any(subset.hazy.images and subset.clear.images for subset in subsets) else []


def _is_in_part(folder: Path, root: Path) -> bool:
    return named_part(folder.relative_to(root).parts[0]) is not None


def _places(root: Path, folders: list[Path], name: Path) -> Iterator[tuple[tuple[Path, str | None], Path]]:
    """Each folder of this `name` below a part, with the folder that holds it and any part in its own name."""
    wanted, depth = fold(name.as_posix()), len(name.parts)
    for folder in folders:
        below = folder.relative_to(root).parts
        if not 0 < depth <= len(below):
            continue
        holder, text = folder.parents[depth - 1], fold("/".join(below[-depth:]))
        rests = {text.removesuffix(wanted), text.removeprefix(wanted)} - {text}
        part = next(filter(None, (named_part(rest.strip("_- ")) for rest in rests)), None)
        if part or (text == wanted and holder != root):
            yield (holder, part), folder


def _sides(hazy: Path, clear: Path) -> tuple[Side, Side]:
    sides = [Side(folder, find_images(existing_folder(folder))) for folder in (hazy, clear)]
    for side in sides:
        if not side.images:
            raise DataError(f"{side.folder} holds no images.")
    if hazy.samefile(clear):
        raise ConfigError(f"The hazy and clear folders are the same. For a flat folder, give {hazy} as the root.")
    return sides[0], sides[1]
