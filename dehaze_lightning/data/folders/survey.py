"""One look at a data folder or list: its pairs, the parts that they came in, and all that is wrong with it."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from dehaze_lightning.data.checks.accepting import (
    Accept,
    acceptance_notes,
    accepted_kinds,
    how_to_insist,
    split_without_scoring,
)
from dehaze_lightning.data.checks.verdicts import Verdict
from dehaze_lightning.data.folders.inspection import Inspection, inspect_matches, trim
from dehaze_lightning.data.folders.location import Location
from dehaze_lightning.data.folders.matches import Match
from dehaze_lightning.data.folders.public_sets import BORDER, PublicSet
from dehaze_lightning.data.folders.wrong_pairs import wrong_pairs
from dehaze_lightning.data.pairs import PARTS, Cutter, PairSet, Reader
from dehaze_lightning.data.probing import Probe
from dehaze_lightning.data.scenes import declared_scenes, group_scenes, joined_scenes
from dehaze_lightning.data.splits import SIA_SPLITS, SplitRule
from dehaze_lightning.data.tiles import cut_into_tiles
from dehaze_lightning.errors import ConfigError, DataError
from dehaze_lightning.terminal import counted, listing

__all__ = ["FilePair", "Location", "Survey", "survey_folder"]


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
        hazy, clear = read(self.hazy), trim(read(self.clear)) if self.bordered else read(self.clear)
        if not hazy.shape[:2] == clear.shape[:2] == self.size:
            raise DataError(f"{self.hazy} or its clear image has changed size since it was checked.")
        return hazy, clear

    def sample(self, read: Reader, cut: Cutter, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        hazy, clear = cut(self.whole(read))
        return hazy, clear


@dataclass
class Survey:
    layout: str
    public_set: PublicSet | None
    strays: list[Path]
    parts: dict[str, list[FilePair]] = field(default_factory=lambda: {part: [] for part in PARTS})
    faults: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    copies: set[str] = field(default_factory=set)  # the names of pairs without haze, which may only be trained on
    refused: set[str] = field(default_factory=set)  # the kinds of wrong pair among the faults

    @property
    def pairs(self) -> list[FilePair]:
        return [pair for pairs in self.parts.values() for pair in pairs]

    def split(self, rule: SplitRule, tiles: int | None = None) -> PairSet:
        if tiles is None and rule.name in SIA_SPLITS:
            tiles = self.public_set.sia_tiles if self.public_set else None
            if tiles is None:
                raise ConfigError(f"The SIA-MT paper does not tile this data, so {rule.name} needs data.tiles.")
        if tiles is None:
            return split_without_scoring(self.copies, rule, self.parts, layout=self.layout, notes=self.notes)
        parts = {part: cut_into_tiles(pairs, tiles) for part, pairs in self.parts.items()}
        copies = {tile.name for each in parts.values() for tile in each if tile.pair.name in self.copies}
        notes = [*self.notes, f"Each image is cut into {tiles} tiles, which are counted and scored as pairs."]
        return replace(split_without_scoring(copies, rule, parts, layout=self.layout, notes=notes), tiles=tiles)

    def check(self, *, skip_faulty: bool, setting_prefix: str) -> None:
        """Refuse faulty files, unless asked to go on without them. Settings begin with `data.` or `--`."""
        if self.faults and not (skip_faulty and self.pairs):
            option = "--skip-faulty" if setting_prefix == "--" else "data.skip_faulty=true"
            cure = f" Mend them, or leave them out with {option}." if self.pairs else ""
            raise DataError(
                f"The data has {counted(len(self.faults), 'fault')}; `dehaze audit` lists all.{cure}\n"
                + "\n".join([listing(self.faults), *how_to_insist(self.refused, setting_prefix)])
            )
        self.notes += [f"Left out: {fault}" for fault in self.faults]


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
def survey_folder(location: Location, *, prefer_test: bool = False, accept: Accept = None) -> Survey:
    """With `prefer_test`, a set that has a test part is read no further than that."""
    accepted, named = accepted_kinds(accept), location.match()
    matches, unpaired = named.found, named.unpaired
    if prefer_test and any(match.part == "test" for match in matches):
        matches = [match for match in matches if match.part == "test"]
        unpaired = [(part, fault) for part, fault in unpaired if part in ("test", None)]
    survey = Survey(named.layout, named.public_set, named.strays, notes=named.notes)

    inspections = inspect_matches(matches)
    unusable = dict.fromkeys(fault for found in inspections if isinstance(found, list) for fault in found)
    survey.faults += [*(fault for _, fault in unpaired), *unusable]
    sound = [(match, found) for match, found in zip(matches, inspections, strict=True) if isinstance(found, Inspection)]
    wrong = _record(list(wrong_pairs(sound, accepted)), accepted, [match for match, _ in sound], survey)
    usable = [pair for place, pair in enumerate(sound) if place not in wrong]
    if trimmed := {match.clear for match, found in usable if found.bordered}:
        survey.notes.append(f"Trimmed SOTS indoor's {BORDER}-pixel border from {counted(len(trimmed), 'clear image')}.")

    declared = declared_scenes(location.root) if location.root else {}
    scenes = group_scenes({match.clear_name: found.clear for match, found in usable}, declared=declared)
    scenes = joined_scenes(scenes, [(match.clear_name, match.scene) for match, _ in usable if match.scene])
    for match, found in usable:
        pair = FilePair(
            name=match.name,
            scene=scenes[match.clear_name],
            size=found.hazy.size,
            content=f"{found.hazy.digest}:{found.clear.digest}",
            hazy=match.hazy,
            clear=match.clear,
            bordered=found.bordered,
            clear_probe=found.clear,
        )
        survey.parts[match.part].append(pair)
    return survey


def _record(verdicts: list[Verdict], accepted: frozenset[str], matches: Sequence[Match], survey: Survey) -> set[int]:
    """Enter each verdict as a fault or, if it is allowed, in a note. Gives the places of the pairs to leave out."""
    allowed = [verdict for verdict in verdicts if verdict.is_meant or verdict.kind in accepted]
    refused = [verdict for verdict in verdicts if not (verdict.is_meant or verdict.kind in accepted)]
    survey.faults += [verdict.message for verdict in refused]
    survey.refused = {verdict.kind for verdict in refused}
    survey.copies = {matches[verdict.members[0]].name for verdict in allowed if verdict.kind == "copies"}
    survey.notes += acceptance_notes(allowed)
    return {member for verdict in refused for member in verdict.members}
