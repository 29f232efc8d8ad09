"""Matching each hazy file with its clear one, by name."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path

from dehaze_lightning.data.folders.layouts import Side, Subset
from dehaze_lightning.data.folders.names import file_key, fold, loose_key

Key = tuple[str, ...]
_ANYWHERE = None


def match_files(subset: Subset) -> tuple[dict[Path, Path], list[str]]:
    """Each hazy file's clear file, and a line for every file that has no partner or more than one."""
    found = _candidates(subset, subset.hazy.images, file_key)
    if rest := [hazy for hazy, candidates in found.items() if not candidates]:
        found |= _candidates(subset, rest, loose_key)
    for hazy in _orphans(subset, found):
        found[hazy] = []

    matches, faults = {}, []
    for hazy, candidates in found.items():
        if len(candidates) == 1:
            matches[hazy] = candidates[0]
        elif candidates:
            faults.append(f"{hazy} matches more than one clear image: {', '.join(path.name for path in candidates)}")
        else:
            faults.append(f"{hazy} has no clear image")
    used = {clear for candidates in found.values() for clear in candidates}
    faults += [f"{clear} has no hazy image" for clear in subset.clear.images if clear not in used]
    return matches, faults


def _candidates(subset: Subset, files: Iterable[Path], key_of: Callable[[str], Key]) -> dict[Path, list[Path]]:
    """The clear files that each of the hazy `files` matches most exactly."""

    @cache
    def place_of(folders: Key) -> Key:
        return tuple(map(fold, folders)) if key_of is file_key else loose_key(" ".join(folders))

    hazy_places = {place_of(folder.parts[len(subset.hazy.folder.parts) :]) for folder in subset.hazy.holders}
    index: dict[Hashable, list[Path]] = defaultdict(list)
    for clear in subset.clear.images:
        place = place_of(_subfolders(clear, subset.clear))
        # A subfolder that only the clear side has, as in clear/originals/, does not say whose partners it holds.
        is_free = key_of is loose_key and place not in hazy_places
        for where in (place, _ANYWHERE) if is_free else (place,):
            for key in (fold(clear.name), fold(clear.stem), key_of(clear.stem)):
                index[where, key].append(clear)

    def keys(hazy: Path) -> Iterator[Hashable]:
        """Where to look, most exact first. `1400_3` falls back to `1400`, and `part2/0005_0.8` to `0005`."""
        fields = key_of(stem := hazy.stem)
        for place in dict.fromkeys((place_of(_subfolders(hazy, subset.hazy)), (), _ANYWHERE)):
            yield place, fold(hazy.name)
            yield place, fold(stem)
            yield place, fields
            for length in range(len(fields) - 1, 0, -1):
                yield place, fields[:length]

    return {hazy: next((index[key] for key in keys(hazy) if key in index), []) for hazy in files}


def _orphans(subset: Subset, found: Mapping[Path, list[Path]]) -> list[Path]:
    """Hazy files that fell back to another's clear file only because their own is missing.

    Where `1` and `1_10` both have clear files of their own names, `1_1` needs one too, and is not a version of `1`.
    """
    keys = {clear: file_key(clear.stem) for clear in subset.clear.images}
    extended = {key[:length] for key in keys.values() for length in range(1, len(key))}
    heads = {clear for clear, key in keys.items() if key in extended}
    if not heads:
        return []
    doubtful = {hazy: candidates[0] for hazy, candidates in found.items() if candidates and candidates[0] in heads}
    taken = {clear for hazy, clear in doubtful.items() if file_key(hazy.stem) == keys[clear]}
    return [hazy for hazy, clear in doubtful.items() if clear in taken and file_key(hazy.stem) != keys[clear]]


def _subfolders(path: Path, side: Side) -> Key:
    return path.parts[len(side.folder.parts) : -1]
