"""The data source behind `data=mixed`: several sets trained on together, each with its own split and weight."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dehaze_lightning.data.checks.accepting import Accept
from dehaze_lightning.data.folders.source import folder_pairs
from dehaze_lightning.data.own_data import as_pair_set
from dehaze_lightning.data.pairs import FIT_CHECK, FIT_CHECK_NOTE, Cutter, Pair, PairSet, Reader
from dehaze_lightning.data.probing import Probe
from dehaze_lightning.data.scenes import same_scenes
from dehaze_lightning.data.test_sets import clear_probe, set_name
from dehaze_lightning.errors import ConfigError, DataError, DehazeError
from dehaze_lightning.terminal import counted


@dataclass(frozen=True, eq=False)
class Lottery:
    """Draws a set by its share, and then any one of its training pairs."""

    sets: Sequence[Sequence[Pair]]
    shares: Sequence[float]

    def draw(self, rng: np.random.Generator) -> Pair:
        pairs = self.sets[rng.choice(len(self.sets), p=self.shares)]
        return pairs[int(rng.integers(len(pairs)))]


@dataclass(frozen=True, slots=True)
class MixedPair:
    """A pair under its set's name.

    In a weighted mix, a training pair only holds a place in each pass, and the crop at that place comes from the
    lottery. The draw uses the sample's own generator, so it too depends on nothing but the seed and the position.
    """

    pair: Pair
    name: str
    scene: str
    size: tuple[int, int]
    content: str
    lottery: Lottery | None = None

    @property
    def clear_probe(self) -> Probe:
        return clear_probe(self.pair)

    def whole(self, read: Reader) -> tuple[np.ndarray, np.ndarray]:
        return self.pair.whole(read)

    def sample(self, read: Reader, cut: Cutter, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        return (self.lottery.draw(rng) if self.lottery else self.pair).sample(read, cut, rng)


def mixed_pairs(
    *,
    sets: Mapping[str, object] | Sequence[object] | None,
    weights: Mapping[str, float] | Sequence[float] | None = None,
    skip_faulty: bool = False,
    accept: Accept = None,
) -> PairSet:
    """Each set is a path, read as `data=folder` reads it, or what any other source built."""
    named = _named(sets)
    shares = _shares(weights, list(named))
    opened = {name: _open(name, source, skip_faulty, accept) for name, source in sorted(named.items())}
    notes = [f"{name}: {note}" for name, each in opened.items() for note in each.notes if note != FIT_CHECK_NOTE]
    test = {name: each.test for name, each in opened.items()}
    val = {name: _apart(name, each.val, "validation", [test], notes) for name, each in opened.items()}
    held_out = [test, {name: each.val for name, each in opened.items()}]
    train = {name: _apart(name, each.train, "training", held_out, notes) for name, each in opened.items()}
    if empty := [name for name, pairs in train.items() if not pairs]:
        raise DataError(f"{empty[0]} has nothing to train on: each of its scenes is one that another set holds out.")

    lottery = Lottery(list(train.values()), [shares[name] for name in train]) if shares else None
    total = sum(map(len, train.values()))
    parts = [f"{name} {shares[name] if shares else len(pairs) / total:.0%}" for name, pairs in train.items()]
    notes.append(f"Shares of the training samples: {', '.join(parts)}.")
    tests = {name: _under(name, pairs) for name, pairs in test.items() if pairs}
    if len(tests) != 1:
        notes.append(
            "The test score is a mean over all the sets' test pairs; each set is also scored apart."
            if tests
            else FIT_CHECK_NOTE
        )
    return PairSet(
        train=[pair for name, pairs in train.items() for pair in _under(name, pairs, lottery, shares.get(name))],
        val=[pair for name, pairs in val.items() for pair in _under(name, pairs)],
        test=[pair for pairs in tests.values() for pair in pairs],
        split="+".join(sorted({each.split for each in opened.values()} - {FIT_CHECK})) or FIT_CHECK,
        layout="a mix of " + "; ".join(f"{name} ({each.layout})" for name, each in opened.items()),
        notes=notes,
        test_sets=tests if len(tests) > 1 else {},
    )


def _named(sets: object) -> dict[str, object]:
    if isinstance(sets, Mapping) and len(sets) > 1:
        return {str(name): source for name, source in sets.items()}
    if not isinstance(sets, list | tuple) or len(sets) < 2:
        raise ConfigError('data=mixed needs two or more sets, as in "data.sets=[A,B]".')
    paths = {place: Path(str(each)).expanduser().absolute() for place, each in enumerate(sets) if _is_path(each)}
    if len(set(paths.values())) < len(paths):
        raise ConfigError("data.sets names a set twice. To draw it more often, use data.weights.")
    return {
        set_name(paths[place], list(paths.values())) if place in paths else f"set {place + 1}": each
        for place, each in enumerate(sets)
    }


def _is_path(source: object) -> bool:
    return isinstance(source, str | int | Path)  # Hydra reads the name of a folder called 2024 as a number


def _shares(weights: object, names: list[str]) -> dict[str, float]:
    if weights is None:
        return {}
    given = dict(zip(names, weights, strict=False)) if isinstance(weights, list | tuple) else weights
    by_name = {str(name): weight for name, weight in given.items()} if isinstance(given, Mapping) else {}
    if set(by_name) != set(names) or (isinstance(weights, list | tuple) and len(weights) != len(names)):
        raise ConfigError(f"data.weights needs one weight for each of {', '.join(names)}, and is {weights}.")
    if not all(type(weight) in (int, float) and 0 < weight < math.inf for weight in by_name.values()):
        raise ConfigError(f"data.weights must be positive numbers, not {weights}.")
    return {name: weight / math.fsum(by_name.values()) for name, weight in by_name.items()}


def _open(name: str, source: object, skip_faulty: bool, accept: Accept) -> PairSet:
    try:
        if _is_path(source):
            return folder_pairs(root=str(Path(str(source)).expanduser()), skip_faulty=skip_faulty, accept=accept)
        return as_pair_set(source)
    except DehazeError as error:
        error.add_note(f"This is the set {name} of data.sets.")
        raise


def _apart(
    name: str, pairs: Sequence[Pair], part: str, held_out: Sequence[Mapping[str, Sequence[Pair]]], notes: list[str]
) -> Sequence[Pair]:
    """`pairs` without the scenes that another set holds out. Within one set, its own split has decided that."""
    others = {clear_probe(pair) for each in held_out for other in each if other != name for pair in each[other]}
    probes = [clear_probe(pair) for pair in pairs]
    leaked = same_scenes(list(set(probes)), list(others))
    kept = [pair for pair, probe in zip(pairs, probes, strict=True) if probe.digest not in leaked]
    if left_out := len(pairs) - len(kept):
        notes.append(
            f"{name}: Left out {counted(left_out, f'{part} pair')} showing a scene that another set holds out."
        )
    return kept


def _under(name: str, pairs: Sequence[Pair], lottery: Lottery | None = None, share: float | None = None) -> list[Pair]:
    """The share is part of the content, because it changes what a run sees, and so must change the run's id."""
    mark = "" if share is None else f"{share:.9g} of {len(pairs)}:"
    return [
        MixedPair(pair, f"{name}/{pair.name}", f"{name}/{pair.scene}", pair.size, mark + pair.content, lottery)
        for pair in pairs
    ]
