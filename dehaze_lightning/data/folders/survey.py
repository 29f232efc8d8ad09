"""One look at a data folder: its pairs, the parts that they came in, and all that is wrong with it."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from dehaze_lightning.data.folders.layouts import Subset, find_subsets
from dehaze_lightning.data.folders.named_folders import named_subsets
from dehaze_lightning.data.folders.names import folder_part
from dehaze_lightning.data.folders.pairing import match_files
from dehaze_lightning.data.folders.public_sets import BORDER, BORDERED_SIZE, PUBLIC_SETS, TRIMMED_SIZE, PublicSet
from dehaze_lightning.data.pairs import PARTS, Cutter, PairSet, Reader
from dehaze_lightning.data.probing import Probe, probe_files, probe_image
from dehaze_lightning.data.scenes import declared_scenes, group_scenes
from dehaze_lightning.data.splits import SIA_SPLITS, SplitRule
from dehaze_lightning.data.tiles import cut_into_tiles
from dehaze_lightning.errors import ConfigError, DataError
from dehaze_lightning.images.files import read_image
from dehaze_lightning.metrics.ssim import WINDOW
from dehaze_lightning.terminal import counted, listing


@dataclass(frozen=True, slots=True)
class FilePair:
    name: str
    scene: str
    size: tuple[int, int]
    content: str
    hazy: Path
    clear: Path
    bordered: bool
    clear_probe: Probe

    def whole(self, read: Reader) -> tuple[np.ndarray, np.ndarray]:
        hazy, clear = read(self.hazy), _trim(read(self.clear)) if self.bordered else read(self.clear)
        if not hazy.shape[:2] == clear.shape[:2] == self.size:
            raise DataError(f"{self.hazy} or its clear image has changed size since it was checked.")
        return hazy, clear

    def sample(self, read: Reader, cut: Cutter, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        hazy, clear = cut(self.whole(read))
        return hazy, clear


@dataclass(frozen=True)
class Location:
    """Where the user said that the data is."""

    root: Path | None = None
    hazy: Path | None = None  # relative to `root`, if there is one
    clear: Path | None = None
    test_part: Path | None = None  # where the data's own test part lies, if not under `root`
    public_set: str | None = None

    def __post_init__(self) -> None:
        if (self.hazy is None) != (self.clear is None) or (self.root is None and self.hazy is None):
            raise ConfigError("Say where the data is: a root folder (data.root), or both a hazy and a clear folder.")
        if self.public_set is not None and self.public_set not in PUBLIC_SETS:
            raise ConfigError(f"Unknown set '{self.public_set}'. Choose from: {', '.join(PUBLIC_SETS)}.")

    def find(self) -> tuple[list[Subset], list[Path]]:
        root = self.root or Path()
        strays: list[Path] = []
        if self.hazy and self.clear:
            subsets = named_subsets(self.root, self.hazy, self.clear)
        else:
            subsets, strays = find_subsets(root, self.public_set)
        if self.test_part:
            tests, more_strays = find_subsets(self.test_part, self.public_set)
            subsets += [replace(subset, root=self.test_part.parent, part="test") for subset in tests]
            strays += more_strays
        return subsets, strays


@dataclass
class Survey:
    layout: str
    public_set: PublicSet | None
    strays: list[Path]
    parts: dict[str, list[FilePair]] = field(default_factory=lambda: {part: [] for part in PARTS})
    faults: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def pairs(self) -> list[FilePair]:
        return [pair for pairs in self.parts.values() for pair in pairs]

    def split(self, rule: SplitRule, tiles: int | None = None) -> PairSet:
        if tiles is None and rule.name in SIA_SPLITS:
            tiles = self.public_set.sia_tiles if self.public_set else None
            if tiles is None:
                raise ConfigError(f"The SIA-MT paper does not tile this data, so {rule.name} needs data.tiles.")
        if tiles is None:
            return rule.apply(self.parts, layout=self.layout, notes=self.notes)
        parts = {part: cut_into_tiles(pairs, tiles) for part, pairs in self.parts.items()}
        notes = [*self.notes, f"Each image is cut into {tiles} tiles, which are counted and scored as pairs."]
        return replace(rule.apply(parts, layout=self.layout, notes=notes), tiles=tiles)

    def check(self, *, skip_faulty: bool, option: str) -> None:
        """Refuse faulty files, unless the user has asked, with `option`, to go on without them."""
        if self.faults and not (skip_faulty and self.pairs):
            cure = f" Mend them, or leave them out with {option}." if self.pairs else ""
            raise DataError(
                f"The data has {counted(len(self.faults), 'fault')}; `dehaze audit` lists all.{cure}\n"
                + listing(self.faults)
            )
        self.notes += [f"Left out: {fault}" for fault in self.faults]


@dataclass(frozen=True, slots=True)
class _Match:
    subset: Subset
    hazy: Path
    clear: Path
    part: str


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A large set is millions of objects and no cycles, which Python's collector would walk again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_collector_paused()
def survey_folder(location: Location, *, prefer_test: bool = False) -> Survey:
    """With `prefer_test`, a set that has a test part is read no further than that."""
    subsets, strays = location.find()
    name = location.public_set or next((subset.public_set for subset in subsets if subset.public_set), None)
    known = PUBLIC_SETS[name] if name else None
    layout = ", ".join(map(str, subsets[:4])) + (f" and {len(subsets) - 4} more" if len(subsets) > 4 else "")
    survey = Survey(f"{known.title}: {layout}" if known else layout, known, strays)

    matches: list[_Match] = []
    unpaired: list[tuple[str | None, str]] = []
    for subset in subsets:
        files, faults = match_files(subset)
        parts = {folder: _folder_part(subset, folder) for folder in {subset.hazy.folder, *(f.parent for f in files)}}
        unpaired += [(parts[subset.hazy.folder], fault) for fault in faults]
        for hazy, clear in files.items():
            part = parts[hazy.parent] or (known.customary_part(clear.stem) if known else "train")
            matches.append(_Match(subset, hazy, clear, part))
    if known and known.sizes:
        survey.notes.append(f"Found {counted(len(matches), 'pair')}; a full copy of {known.title} has {known.sizes}.")
    own_tests = sum(match.part == "test" and match.subset.part is None for match in matches)
    if location.test_part and own_tests:
        survey.notes.append(
            f"The data has a test part of its own ({counted(own_tests, 'pair')}), and {location.test_part} is pooled "
            "with it: each test score is one mean over both. To score them apart, use data.test_root, not test_part."
        )
    if prefer_test and any(match.part == "test" for match in matches):
        matches = [match for match in matches if match.part == "test"]
        unpaired = [(part, fault) for part, fault in unpaired if part in ("test", None)]
    survey.faults += [fault for _, fault in unpaired]
    _inspect(matches, survey, declared_scenes(location.root) if location.root else {})
    return survey


def _folder_part(subset: Subset, folder: Path) -> str | None:
    if subset.part is None and (folder.parent / "val_list.txt").is_file():
        return "test"  # DeHamer's `valid_*` folders hold each set's customary test scenes
    return subset.part or folder_part(folder.relative_to(subset.root))


def _inspect(matches: Sequence[_Match], survey: Survey, declared: Mapping[str, str]) -> None:
    """Decode the files, and add each match to the survey as a pair or as a fault."""
    hazy_probes = probe_files((match.hazy for match in matches), "hazy")
    clear_probes = probe_files((match.clear for match in matches), "clear")
    survey.faults += [
        probe for probes in (hazy_probes, clear_probes) for probe in probes.values() if isinstance(probe, str)
    ]

    usable: list[tuple[_Match, Probe, Probe]] = []
    trimmed: dict[Path, Probe] = {}
    for match in matches:
        hazy, clear = hazy_probes[match.hazy], clear_probes[match.clear]
        if isinstance(hazy, str) or isinstance(clear, str):
            continue
        if (hazy.size, clear.size) == (TRIMMED_SIZE, BORDERED_SIZE):
            if match.clear not in trimmed:
                trimmed[match.clear] = probe_image(_trim(read_image(match.clear)), "clear")
            clear = trimmed[match.clear]
        if hazy.size != clear.size:
            survey.faults.append(
                f"{match.hazy} is {hazy.width}x{hazy.height}, but {match.clear} is {clear.width}x{clear.height}"
            )
        elif min(hazy.size) < WINDOW:
            survey.faults.append(f"{match.hazy} is {hazy.width}x{hazy.height}, and SSIM needs {WINDOW} pixels a side")
        else:
            usable.append((match, hazy, clear))
    if trimmed:
        survey.notes.append(f"Trimmed SOTS indoor's {BORDER}-pixel border from {counted(len(trimmed), 'clear image')}.")

    by_clear = {match.clear: (match.subset, clear) for match, _, clear in usable}  # many hazy files may share one
    names = {path: subset.name(path) for path, (subset, _) in by_clear.items()}
    scenes = group_scenes({names[path]: clear for path, (_, clear) in by_clear.items()}, declared=declared)
    for match, hazy, clear in usable:
        pair = FilePair(
            name=match.subset.name(match.hazy),
            scene=scenes[names[match.clear]],
            size=hazy.size,
            content=f"{hazy.digest}:{clear.digest}",
            hazy=match.hazy,
            clear=match.clear,
            bordered=clear is trimmed.get(match.clear),
            clear_probe=clear,
        )
        survey.parts[match.part].append(pair)


def _trim(clear: np.ndarray) -> np.ndarray:
    return clear[BORDER:-BORDER, BORDER:-BORDER]
