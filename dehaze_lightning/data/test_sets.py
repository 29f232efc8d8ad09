"""Further test sets, which are each scored under their own name and play no part in training."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dehaze_lightning.data.checks.accepting import Accept
from dehaze_lightning.data.folders.source import pairs_to_score
from dehaze_lightning.data.folders.survey import Location
from dehaze_lightning.data.pairs import PARTS, Pair, PairSet
from dehaze_lightning.data.probing import Probe, probe_image
from dehaze_lightning.data.scenes import same_scenes
from dehaze_lightning.data.tiles import Tile
from dehaze_lightning.errors import DataError
from dehaze_lightning.images.files import read_image
from dehaze_lightning.storage import digest
from dehaze_lightning.terminal import counted, listing

# A folder with one of these names is known by the folder above it too, as in SOTS/indoor.
_GENERIC_NAMES = (*PARTS, "indoor", "outdoor")


@dataclass(frozen=True)
class TestSet:
    __test__ = False  # pytest would take it for a class of tests

    name: str
    root: Path
    pairs: Sequence[Pair]
    notes: Sequence[str]

    def fingerprint(self) -> str:
        """Changes whenever the pairs' pixels do, and not when their files move."""
        return digest("\n".join(pair.content for pair in self.pairs).encode())


def open_test_sets(
    roots: Sequence[str], trained: PairSet, *, skip_faulty: bool, accept: Accept = None
) -> list[TestSet]:
    """The pairs that `dehaze eval` scores in each of `roots`, without those that show a scene of `trained`.

    The test parts of the sets in a mix come first.
    """
    paths: dict[Path, Path] = {}  # a set that is named twice is scored once
    for root in roots:
        path = Path(os.path.abspath(Path(root).expanduser()))  # noqa: PTH100 (removes `..` without following links)
        paths.setdefault(path.resolve(), path)
    seen = _seen_images(trained) if paths else []
    test_sets = [TestSet(name, Path(name), pairs, []) for name, pairs in trained.test_sets.items()]
    for path in paths.values():
        name = set_name(path, list(paths.values()))
        pairs, _, notes = pairs_to_score(
            Location(path), "auto", skip_faulty=skip_faulty, accept=accept, setting_prefix="data."
        )
        leaks = _leaks(pairs, seen, trained)
        found = f"{counted(len(leaks), 'pair')} of {name} showing a scene that the run trains or validates on"
        if leaks and trained.split == "published":
            notes.append(f"Kept {found}, as data.split=published asks.")
        elif len(leaks) == len(pairs):
            raise DataError(
                f"{path} cannot be a test set: the run trains or validates on the scene of each of its pairs. "
                "If that is meant, as with a fixed camera, set data.split=published.\n"
                + listing([pair.name for pair in leaks])
            )
        elif leaks:
            names = dict.fromkeys(pair.name for pair in leaks)
            notes.append(f"Left out {found}: {', '.join(names)}.")
            pairs = [pair for pair in pairs if pair.name not in names]
        test_sets.append(TestSet(name, path, pairs, notes))
    return test_sets


def leaked_pairs(pairs: Sequence[Pair], trained: PairSet) -> list[Pair]:
    """Those of `pairs` whose clear image is, or looks like, one that `trained` trains or validates on."""
    return _leaks(pairs, _seen_images(trained), trained)


def _leaks(pairs: Sequence[Pair], seen: Sequence[Probe], trained: PairSet) -> list[Pair]:
    # The run's own split has judged its test pairs already, and may know their scenes better than pixels can tell.
    apart = {pair.scene for pair in trained.test} - {pair.scene for pair in (*trained.train, *trained.val)}
    held_out = {pair.content for pair in trained.test if pair.scene in apart}
    probes = [clear_probe(pair) for pair in pairs]
    leaked = same_scenes(list(set(probes)), seen)
    return [
        pair
        for pair, probe in zip(pairs, probes, strict=True)
        if probe.digest in leaked and pair.content not in held_out
    ]


def _seen_images(trained: PairSet) -> list[Probe]:
    return list({clear_probe(pair) for pair in (*trained.train, *trained.val)})


def clear_probe(pair: Pair) -> Probe:
    """Our own sources know their clear images already. Those of any other source are read."""
    if isinstance(pair, Tile):
        return clear_probe(pair.pair)
    return getattr(pair, "clear_probe", None) or probe_image(pair.whole(read_image)[1], "clear")


def set_name(path: Path, paths: Sequence[Path]) -> str:
    """The end of a path, with as many of its folders as it takes to tell it from the other `paths`."""
    length = 2 if path.name.casefold() in _GENERIC_NAMES else 1
    while any(other != path and other.parts[-length:] == path.parts[-length:] for other in paths):
        length += 1
    return Path(*path.parts[-length:]).as_posix()
