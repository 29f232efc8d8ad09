"""Where the user said that the data is, and which files there go together."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from dehaze_lightning.data.folders.layouts import Subset, find_subsets
from dehaze_lightning.data.folders.matches import Match, Matches
from dehaze_lightning.data.folders.named_folders import named_subsets, subsets_in_parts
from dehaze_lightning.data.folders.names import folder_part
from dehaze_lightning.data.folders.pair_list import read_pair_list
from dehaze_lightning.data.folders.pairing import match_files
from dehaze_lightning.data.folders.public_sets import PUBLIC_SETS
from dehaze_lightning.errors import ConfigError
from dehaze_lightning.terminal import counted


@dataclass(frozen=True)
class Location:
    root: Path | None = None  # a folder, or a CSV file that lists pairs
    hazy: Path | None = None  # relative to `root`, if there is one; for a list, the heading of a column
    clear: Path | None = None
    test_part: Path | None = None  # where the data's own test part lies, if not under `root`
    public_set: str | None = None

    def __post_init__(self) -> None:
        if (self.hazy is None) != (self.clear is None) or (self.root is None and self.hazy is None):
            raise ConfigError("Say where the data is: a root folder (data.root), or both a hazy and a clear folder.")
        if self.public_set is not None and self.public_set not in PUBLIC_SETS:
            raise ConfigError(f"Unknown set '{self.public_set}'. Choose from: {', '.join(PUBLIC_SETS)}.")

    def match(self) -> Matches:
        if self.root and self.root.is_file():
            headings = (str(self.hazy), str(self.clear)) if self.hazy else None
            matches = read_pair_list(self.root, headings, PUBLIC_SETS.get(self.public_set or ""))
        elif self.hazy and self.clear:
            matches = self._match_subsets(named_subsets(self.root, self.hazy, self.clear), [])
        else:
            matches = self._match_subsets(*find_subsets(self.root or Path(), self.public_set))
        if self.test_part:
            self._add_test_part(matches, self.test_part)
        if (known := matches.public_set) and known.sizes:
            found = counted(len(matches.found), "pair")
            matches.notes.insert(0, f"Found {found}; a full copy of {known.title} has {known.sizes}.")
        prefix = f"{known.title}: " if known else ""
        return replace(matches, layout=prefix + matches.layout)

    def _add_test_part(self, matches: Matches, path: Path) -> None:
        if path.is_file():
            tests = read_pair_list(path, None, None)
        else:
            subsets, strays = self._subsets_of_test_part(path)
            tests = self._match_subsets([replace(each, root=path.parent, part="test") for each in subsets], strays)
        if own_tests := sum(match.part == "test" for match in matches.found):
            matches.notes.append(
                f"The data has a test part of its own ({counted(own_tests, 'pair')}), and {path} is pooled with it: "
                "each test score is one mean over both. To score them apart, use data.test_root, not test_part."
            )
        matches.layout += f", {tests.layout}"
        matches.public_set = matches.public_set or tests.public_set
        matches.found += [replace(match, part="test") for match in tests.found]
        matches.unpaired += [("test", fault) for _, fault in tests.unpaired]
        matches.strays += tests.strays

    def _subsets_of_test_part(self, folder: Path) -> tuple[list[Subset], list[Path]]:
        if self.hazy and self.clear:
            is_there = (folder / self.hazy).is_dir() and folder in (folder / self.hazy).parents
            if is_there or subsets_in_parts(folder, self.hazy, self.clear):
                return named_subsets(folder, self.hazy, self.clear), []
        return find_subsets(folder, self.public_set)

    def _match_subsets(self, subsets: list[Subset], strays: list[Path]) -> Matches:
        name = self.public_set or next((subset.public_set for subset in subsets if subset.public_set), None)
        known = PUBLIC_SETS[name] if name else None
        layout = ", ".join(map(str, subsets[:4])) + (f" and {len(subsets) - 4} more" if len(subsets) > 4 else "")
        matches = Matches(layout, known, strays=strays)
        for subset in subsets:
            files, faults = match_files(subset)
            origin, clear_name = str(subset), cache(subset.name)  # many hazy files may share a clear one
            parts = {each.parts: _folder_part(subset, each) for each in (subset.hazy.folder, *subset.hazy.holders)}
            matches.unpaired += [(parts[subset.hazy.folder.parts], fault) for fault in faults]
            for hazy, clear in files.items():
                part = parts[hazy.parts[:-1]] or (known.customary_part(clear.stem) if known else "train")
                matches.found.append(Match(hazy, clear, subset.name(hazy), clear_name(clear), part, origin))
        return matches


def _folder_part(subset: Subset, folder: Path) -> str | None:
    if subset.part is None and (folder.parent / "val_list.txt").is_file():
        return "test"  # DeHamer's `valid_*` folders hold each set's customary test scenes
    return subset.part or folder_part(folder.relative_to(subset.root))
