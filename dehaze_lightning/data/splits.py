"""Dividing pairs into training, validation and test parts, by scene and without regard to the training seed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import TypeVar

from dehaze_lightning.data.pairs import FIT_CHECK, PARTS, Pair, PairSet, text_seed
from dehaze_lightning.errors import ConfigError, DataError
from dehaze_lightning.terminal import counted

SPLITS = ("standard", "published", FIT_CHECK)

P = TypeVar("P", bound=Pair)


@dataclass(frozen=True)
class SplitRule:
    name: str = "standard"
    seed: int = 0
    val_fraction: float = 0.1
    test_fraction: float = 0.1

    def __post_init__(self) -> None:
        if self.name not in SPLITS:
            raise ConfigError(f"Unknown data.split '{self.name}'. Choose from: {', '.join(SPLITS)}.")
        for key, fraction in (("val_fraction", self.val_fraction), ("test_fraction", self.test_fraction)):
            if not isinstance(fraction, float) or not 0 < fraction < 1:
                raise ConfigError(f"data.{key} must lie between 0 and 1, not {fraction!r}.")

    def apply(self, given: Mapping[str, Sequence[Pair]], *, layout: str, notes: Sequence[str] = ()) -> PairSet:
        """`given` holds the parts that the data came with; pairs that came with none are in `train`."""
        train, val, test = (list(given.get(part, ())) for part in PARTS)
        notes = list(notes)
        if self.name == FIT_CHECK:
            return _fit_check([*train, *val, *test], layout, notes)
        if not train:
            raise DataError("The data holds only validation or test pairs, and none to train on.")
        if self.name == "standard":
            val = _without(val, test, "validation", "test", notes)
            train = _without(_without(train, test, "training", "test", notes), val, "training", "validation", notes)
            if not train:
                raise DataError("Every training scene is also a validation or test scene. See `dehaze audit`.")
        if not test:
            if _scene_count(train) < (2 if val else 3):
                return _fit_check([*train, *val], layout, [*notes, "There are too few scenes to split."])
            train, test = self._hold_out(train, self.test_fraction, keep=1 if val else 2)
            notes.append(f"No test part was found, so the split holds out {counted(_scene_count(test), 'scene')}.")
        if not val and _scene_count(train) > 1:
            train, val = self._hold_out(train, self.val_fraction, keep=1)
        if not val:
            notes.append("One training scene leaves none for validation, so the final weights are used.")
        return PairSet(train, val, test, split=self.name, layout=layout, notes=notes)

    def _hold_out(self, pairs: list[P], fraction: float, *, keep: int) -> tuple[list[P], list[P]]:
        """Take whole scenes, as near to `fraction` of the pairs as they allow: at least one, and leaving `keep`."""
        sizes = Counter(pair.scene for pair in pairs)
        # By stem, so that neither the choice of root folder nor the file format changes the split.
        order = sorted(sizes, key=lambda scene: (text_seed(self.seed, PurePosixPath(scene).stem.casefold()), scene))
        wanted = fraction * len(pairs)
        held: set[str] = set()
        for scene in order:
            if sizes[scene] < 2 * wanted and len(held) < len(order) - keep:
                held.add(scene)
                wanted -= sizes[scene]
        held = held or {min(order, key=sizes.__getitem__)}
        return [pair for pair in pairs if pair.scene not in held], [pair for pair in pairs if pair.scene in held]


def shared_scenes(first: Sequence[Pair], second: Sequence[Pair]) -> list[tuple[Pair, Pair]]:
    """One pair from each side for every scene that both show."""
    others = {pair.scene: pair for pair in reversed(second)}
    ours = {pair.scene: pair for pair in reversed(first) if pair.scene in others}
    return [(pair, others[scene]) for scene, pair in sorted(ours.items())]


def _without(pairs: list[P], others: Sequence[Pair], part: str, other_part: str, notes: list[str]) -> list[P]:
    taken = {pair.scene for pair in others}
    kept = [pair for pair in pairs if pair.scene not in taken]
    if len(kept) < len(pairs):
        notes.append(f"Left out {counted(len(pairs) - len(kept), f'{part} pair')} showing a {other_part} scene.")
    return kept


def _scene_count(pairs: Sequence[Pair]) -> int:
    return len({pair.scene for pair in pairs})


def _fit_check(pairs: Sequence[Pair], layout: str, notes: list[str]) -> PairSet:
    warning = "This is a fit check: it scores the pairs that it trains on, and says nothing about other images."
    return PairSet(pairs, [], [], split=FIT_CHECK, layout=layout, notes=[*notes, warning])
