"""Finding the folders that hold hazy and clear images."""

import os
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from dehaze_lightning.data.folders.names import (
    ALL_ROLES,
    FILE_ROLES,
    FOLDER_ROLES,
    Role,
    Roles,
    file_key,
    file_role,
    fold,
    folder_role,
    loose_key,
)
from dehaze_lightning.data.folders.public_sets import PUBLIC_SETS, recognise
from dehaze_lightning.errors import DataError
from dehaze_lightning.images.files import is_image_name, walk
from dehaze_lightning.terminal import listing


@dataclass(frozen=True)
class Side:
    folder: Path
    images: list[Path]

    @cached_property
    def holders(self) -> list[Path]:
        """The folders that the images lie in. A path's parts are far quicker to come by than its parent."""
        return [Path(*parts) for parts in dict.fromkeys(image.parts[:-1] for image in self.images)]

    @classmethod
    def missing(cls, parent: Path) -> "Side":
        return cls(parent / "(missing)", [])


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


def find_subsets(root: Path, wanted: str | None) -> tuple[list[Subset], list[Path]]:
    """The subsets under `root` of one set (`wanted`, if given), and the files that belong to no subset."""
    tree = dict(walk(existing_folder(root)))
    images = {folder: [folder / name for name in names if is_image_name(name)] for folder, names in tree.items()}
    subsets: list[Subset] = []

    def claim(found: list[Subset]) -> None:
        subsets.extend(found)
        for folder in {folder for subset in found for side in (subset.hazy, subset.clear) for folder in side.holders}:
            images.pop(folder, None)

    for folder_roles, file_roles in ((FOLDER_ROLES, FILE_ROLES), (ALL_ROLES, ALL_ROLES)):
        settled = {subset.hazy.folder.parent for subset in subsets}  # a labels/ beside hazy/ and GT/ is not data
        claim(_partner_folders(root, images, folder_roles, settled))
        claim([flat for folder, files in images.items() if (flat := _flat_folder(root, folder, files, file_roles))])
    if not subsets:
        claim([flat for folder, files in images.items() if (flat := _half_marked_folder(root, folder, files))])
    # A lone `hazy` or `GT` is kept, so that its files are reported as unpaired.
    subsets += _lone_folders(root, images)
    if not any(subset.hazy.images and subset.clear.images for subset in subsets):
        raise DataError(
            f"No hazy and clear pairs found under {root}. It needs two folders side by side, such as hazy/ and GT/, "
            "or files such as 01_hazy.png beside 01_GT.png. Other folders can be named: "
            "data.hazy and data.clear for train, --hazy and --clear for eval and audit."
        )
    strays = [
        folder / name for folder, names in tree.items() for name in names if folder in images or not is_image_name(name)
    ]
    return _of_one_set(root, subsets, wanted), strays


def existing_folder(folder: Path) -> Path:
    if not folder.is_dir():
        raise DataError(f"{folder} is not a folder." if folder.exists() else f"{folder} does not exist.")
    return folder


def _role_folders(
    root: Path, images: dict[Path, list[Path]], roles: Roles
) -> dict[tuple[Path, str], dict[Role, list[Side]]]:
    """Folders whose names give a role, keyed by their parent and the rest of their name."""
    below: dict[Path, list[Path]] = defaultdict(list)
    for folder, files in images.items():
        for holder in (folder, *folder.parents)[: len(folder.parts) - len(root.parts)]:
            below[holder] += files
    groups: dict[tuple[Path, str], dict[Role, list[Side]]] = defaultdict(lambda: {"hazy": [], "clear": []})
    for folder, files in below.items():
        if files and (role := folder_role(folder.name, roles)):
            groups[folder.parent, role[1]][role[0]].append(Side(folder, files))
    return groups


def _partner_folders(root: Path, images: dict[Path, list[Path]], roles: Roles, settled: set[Path]) -> list[Subset]:
    subsets = []
    for (parent, _), sides in _role_folders(root, images, roles).items():
        if parent in settled or not (sides["hazy"] and sides["clear"]):
            continue
        for role, rivals in sides.items():
            if len(rivals) > 1:
                raise DataError(
                    f"More than one folder could hold the {role} images. Name the hazy and the clear folder:\n"
                    + listing([side.folder for side in rivals])
                )
        subsets.append(Subset(root, sides["hazy"][0], sides["clear"][0]))
    return subsets


def _flat_folder(root: Path, folder: Path, files: list[Path], roles: Roles) -> Subset | None:
    """A folder in which both sides are marked by name, as in `01_hazy.png` and `01_GT.png`."""
    found = {file: file_role(file.stem, roles) for file in files}
    if not {"hazy", "clear"} <= set(found.values()):
        return None
    return _divided(root, folder, files, {file for file in files if found[file] == "hazy"})


def _half_marked_folder(root: Path, folder: Path, files: list[Path]) -> Subset | None:
    """A folder in which one side has plain names: `1.jpg` beside `1_hazy.jpg`, `1_GT.jpg` or RW-Haze's `1_3.jpg`."""
    if folder != root and folder_role(folder.name) in (("hazy", ""), ("clear", "")):
        return None
    roles = {file: file_role(file.stem, ALL_ROLES) for file in files}
    keys = {file: loose_key(file.stem) for file in files}
    plain = {keys[file] for file in files if roles[file] is None}
    marked = {file for file in files if roles[file] and keys[file] in plain}
    fields = {file: file_key(file.stem) for file in files}
    names = set(fields.values())
    versions = {file for file, key in fields.items() if any(key[:length] in names for length in range(1, len(key)))}
    # A few such names turn up by chance in any folder of photographs, so a third of the files must have them.
    if marked and 3 * len(marked) >= len(files):
        if any(roles[file] == "clear" for file in marked):
            return _divided(root, folder, files, {file for file in files if roles[file] != "clear"})
        return _divided(root, folder, files, {file for file in files if roles[file] == "hazy"})
    return _divided(root, folder, files, versions) if versions and 3 * len(versions) >= len(files) else None


def _divided(root: Path, folder: Path, files: list[Path], hazy: set[Path]) -> Subset:
    others = [file for file in files if file not in hazy]
    return Subset(root, Side(folder, [file for file in files if file in hazy]), Side(folder, others))


def _lone_folders(root: Path, images: dict[Path, list[Path]]) -> list[Subset]:
    subsets = []
    for folder, files in images.items():
        role = folder_role(folder.name)
        if files and folder != root and role and not role[1]:
            side, nothing = Side(folder, files), Side.missing(folder.parent)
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
