"""Finding the folders that hold hazy and clear images."""

import os
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from dehaze_lightning.data.folders.names import Role, file_role, fold, folder_role
from dehaze_lightning.data.folders.public_sets import PUBLIC_SETS, recognise
from dehaze_lightning.errors import ConfigError, DataError
from dehaze_lightning.images.files import find_images, is_image_name, walk
from dehaze_lightning.terminal import listing


@dataclass(frozen=True)
class Side:
    folder: Path
    images: list[Path]


@dataclass(frozen=True)
class Subset:
    """Hazy and clear images that pair with each other."""

    root: Path  # names are relative to this
    hazy: Side
    clear: Side
    part: str | None = None  # overrides what the names of its folders say

    def name(self, path: Path) -> str:
        """A path as results show it. A clear folder that the user named may lie outside the root."""
        base = self.root if path.parts[: len(self.root.parts)] == self.root.parts else self.clear.folder.parent
        return "/".join(path.parts[len(base.parts) :]) or self.root.absolute().name

    @cached_property
    def public_set(self) -> str | None:
        root = Path(os.path.abspath(self.root))  # noqa: PTH100 (removes `..` without following links)
        # Above the root, only a folder such as the SOTS of SOTS/outdoor says anything about the data.
        is_part = fold(root.name) in ("indoor", "outdoor", "train", "val", "test")
        path = Path(root.parent.name if is_part else "", root.name, self.name(self.hazy.folder))
        return recognise(path, [image.stem for image in self.clear.images or self.hazy.images])

    def __str__(self) -> str:
        hazy, clear = self.name(self.hazy.folder), self.name(self.clear.folder)
        return f"{hazy}/ (one flat folder)" if hazy == clear else f"{hazy}/ + {clear}/"


def given_subset(hazy: Path, clear: Path) -> Subset:
    """The two folders that the user named."""
    sides = [Side(folder, find_images(_existing(folder))) for folder in (hazy, clear)]
    for side in sides:
        if not side.images:
            raise DataError(f"{side.folder} holds no images.")
    if hazy.samefile(clear):
        raise ConfigError(f"The hazy and clear folders are the same. For a flat folder, give {hazy} as the root.")
    return Subset(hazy, sides[0], sides[1])


def find_subsets(root: Path, wanted: str | None) -> tuple[list[Subset], list[Path]]:
    """The subsets under `root` of one set (`wanted`, if given), and the files that belong to no subset."""
    tree = dict(walk(_existing(root)))
    images = {folder: [folder / name for name in names if is_image_name(name)] for folder, names in tree.items()}
    subsets = _partner_folders(root, images)
    claimed = {image.parent for subset in subsets for image in subset.hazy.images + subset.clear.images}
    for folder in [folder for folder in images if folder not in claimed]:
        if flat := _flat_folder(root, folder, images[folder]):
            subsets.append(flat)
            claimed.add(folder)
    # A lone `hazy` or `GT` is kept, so that its files are reported as unpaired.
    subsets += _lone_folders(root, {folder: files for folder, files in images.items() if folder not in claimed})
    if not any(subset.hazy.images and subset.clear.images for subset in subsets):
        raise DataError(
            f"No hazy and clear pairs found under {root}. It needs two folders side by side, such as hazy/ and GT/, "
            "or files such as 01_hazy.png beside 01_GT.png. Other folders can be named: "
            "data.hazy and data.clear for train, --hazy and --clear for eval and audit."
        )
    strays = [
        folder / name
        for folder, names in tree.items()
        for name in names
        if folder not in claimed or not is_image_name(name)
    ]
    return _of_one_set(root, subsets, wanted), strays


def _existing(folder: Path) -> Path:
    if not folder.is_dir():
        raise DataError(f"{folder} is not a folder." if folder.exists() else f"{folder} does not exist.")
    return folder


def _role_folders(root: Path, images: dict[Path, list[Path]]) -> dict[tuple[Path, str], dict[Role, list[Side]]]:
    """Folders whose names give a role, keyed by their parent and the rest of their name."""
    below: dict[Path, list[Path]] = defaultdict(list)
    for folder, files in images.items():
        for holder in (folder, *folder.parents)[: len(folder.parts) - len(root.parts)]:
            below[holder] += files
    groups: dict[tuple[Path, str], dict[Role, list[Side]]] = defaultdict(lambda: {"hazy": [], "clear": []})
    for folder, files in below.items():
        if files and (role := folder_role(folder.name)):
            groups[folder.parent, role[1]][role[0]].append(Side(folder, files))
    return groups


def _partner_folders(root: Path, images: dict[Path, list[Path]]) -> list[Subset]:
    subsets = []
    for sides in _role_folders(root, images).values():
        if not (sides["hazy"] and sides["clear"]):
            continue
        for role, rivals in sides.items():
            if len(rivals) > 1:
                raise DataError(
                    f"More than one folder could hold the {role} images. Name the hazy and the clear folder:\n"
                    + listing([side.folder for side in rivals])
                )
        subsets.append(Subset(root, sides["hazy"][0], sides["clear"][0]))
    return subsets


def _flat_folder(root: Path, folder: Path, files: list[Path]) -> Subset | None:
    roles = {file: file_role(file.stem) for file in files}
    if not {"hazy", "clear"} <= set(roles.values()):
        return None
    hazy, others = [file for file in files if roles[file] == "hazy"], [file for file in files if roles[file] != "hazy"]
    return Subset(root, Side(folder, hazy), Side(folder, others))


def _lone_folders(root: Path, images: dict[Path, list[Path]]) -> list[Subset]:
    subsets = []
    for folder, files in images.items():
        role = folder_role(folder.name)
        if files and folder != root and role and not role[1]:
            side, nothing = Side(folder, files), Side(folder.parent / "(missing)", [])
            subsets.append(Subset(root, side, nothing) if role[0] == "hazy" else Subset(root, nothing, side))
    return subsets


def _of_one_set(root: Path, subsets: list[Subset], wanted: str | None) -> list[Subset]:
    found = {subset.public_set for subset in subsets}
    titles = " and ".join(sorted(PUBLIC_SETS[name].title for name in found if name))
    if wanted is None:
        if len(found - {None}) > 1:
            raise DataError(f"{root} holds {titles}. Give the folder of one, or name one:\n{listing(subsets)}")
        return subsets
    if not found & {wanted, None}:
        raise DataError(f"{root} holds {titles}, not {PUBLIC_SETS[wanted].title}.")
    return [subset for subset in subsets if subset.public_set == (wanted if wanted in found else None)]
