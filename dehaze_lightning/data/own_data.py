"""A user's own torch Dataset or LightningDataModule as a source of pairs.

Every item is read once before training. That is what lets such data count in a run's id by its pixels, be split by
scene, and be checked as a folder is.
"""

from collections import Counter
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from lightning import LightningDataModule
from lightning.pytorch.utilities.model_helpers import is_overridden
from torch.utils.data import DataLoader, IterableDataset, default_collate, default_convert

from dehaze_lightning.data.checks.accepting import (
    Accept,
    acceptance_notes,
    accepted_kinds,
    how_to_insist,
    split_without_scoring,
)
from dehaze_lightning.data.checks.comparison import compare
from dehaze_lightning.data.checks.verdicts import Measured, judge
from dehaze_lightning.data.own_items import Item, Items
from dehaze_lightning.data.pairs import PARTS, Cutter, PairSet, Reader, text_seed
from dehaze_lightning.data.probing import Probe, probe_image
from dehaze_lightning.data.scenes import group_scenes, joined_scenes
from dehaze_lightning.data.splits import SplitRule
from dehaze_lightning.errors import ConfigError, DataError
from dehaze_lightning.images.pixels import FLOAT32, to_depth
from dehaze_lightning.randomness import seeded
from dehaze_lightning.storage import digest
from dehaze_lightning.terminal import counted, listing, with_progress

_TRIALS = 16  # items that are read again, to learn whether the data is random
_BATCH_HOOKS = ("on_before_batch_transfer", "transfer_batch_to_device", "on_after_batch_transfer")

Part = tuple[Items, Sequence[int]]


@dataclass(frozen=True, slots=True)
class OwnPair:
    """Whole, it is always read with the same seed. Every training crop reads it with a new one."""

    items: Items
    index: int
    name: str
    scene: str
    size: tuple[int, int]
    content: str
    clear_probe: Probe

    def whole(self, read: Reader) -> tuple[np.ndarray, np.ndarray]:
        item = _fixed_item(self.items, self.index)
        if _content(item) != self.content:
            raise _unrepeatable(self.items, self.index)
        return item.hazy, item.clear

    def sample(self, read: Reader, cut: Cutter, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        item = self.items.read(self.index, int(rng.integers(2**32)))
        if not cut.resizes and (side := min(item.hazy.shape[:2])) < cut.side:
            raise DataError(f"Item {self.index} of {self.items.label} came out {side} pixels a side, under data.crop.")
        hazy, clear = cut(item[:2])
        return hazy, clear


def as_pair_set(built: object) -> PairSet:
    """Whatever `data._target_` built, as pairs."""
    return built if isinstance(built, PairSet) else own_pairs(dataset=built)


def own_pairs(
    *,
    dataset: object,
    split: str = "standard",
    split_seed: int = 0,
    val_fraction: float = 0.1,
    test_fraction: float = 0.1,
    accept: Accept = None,
) -> PairSet:
    """A Dataset is split by scene. A DataModule keeps the parts that it has, and any other is held out of training."""
    rule, accepted, title = (
        SplitRule(split, split_seed, val_fraction, test_fraction),
        accepted_kinds(accept),
        _title(dataset),
    )
    given, notes = (
        _parts_of_module(dataset)
        if isinstance(dataset, LightningDataModule)
        else ({"train": _part(dataset, title)}, [])
    )
    parts: dict[str, list[OwnPair]] = {part: [] for part in PARTS}
    labels: list[tuple[str, str]] = []
    copies: set[str] = set()
    for part, (items, indices) in given.items():
        is_random = _is_random(items, indices)
        if is_random and (part != "train" or not {"val", "test"} <= set(given)):
            notes.append(f"The items of {items.label} are random, so one fixed draw of each is what is scored.")
        pairs, measured = _read_all(items, indices, f"{part}/" if len(given) > 1 else "", is_random=is_random)
        copies |= {pairs[place].name for place in _judge(measured, items.label, accepted, notes)}
        labels += [(pair.name, pair.scene) for pair in pairs if pair.scene]
        parts[part] = pairs
    probes = {pair.name: pair.clear_probe for pairs in parts.values() for pair in pairs}
    scenes = joined_scenes(group_scenes(probes, declared={}), labels)
    parts = {part: [replace(pair, scene=scenes[pair.name]) for pair in pairs] for part, pairs in parts.items()}
    return split_without_scoring(copies, rule, parts, layout=f"the items of {title}", notes=notes)


def _title(value: object) -> str:
    return type(value).__name__


def _part(source: Any, label: str) -> Part:
    """A Dataset with the indices that count. A loader's sampler may choose some, as `SubsetRandomSampler` does."""
    dataset, indices = source, None
    if isinstance(source, DataLoader):
        sampler = getattr(source.batch_sampler, "sampler", source.sampler)
        dataset, indices = source.dataset, getattr(sampler, "indices", sampler)
    is_map = isinstance(dataset, Sized) and hasattr(dataset, "__getitem__")
    if not is_map or isinstance(dataset, IterableDataset | Mapping | str):
        raise ConfigError(
            f"{label} cannot be used as data. It must be a LightningDataModule, or a Dataset with __len__ and "
            "__getitem__, because a stream cannot be split or resumed."
        )
    is_subset = isinstance(indices, Sequence) or hasattr(indices, "tolist")
    chosen = sorted({int(index) for index in indices}) if indices is not None and is_subset else range(len(dataset))
    if not chosen:
        raise DataError(f"{label} has no items.")
    return Items(dataset, label), chosen


def _parts_of_module(module: LightningDataModule) -> tuple[dict[str, Part], list[str]]:
    parts, title = {}, _title(module)
    unused = [hook for hook in _BATCH_HOOKS if is_overridden(hook, module)]
    module.prepare_data()
    for stage, wanted in (("fit", ("train", "val")), ("test", ("test",))):
        if not (names := [name for name in wanted if is_overridden(f"{name}_dataloader", module)]):
            continue
        with seeded(0):  # so that a random split in `setup` is the same in every stage, run and process
            module.setup(stage)
            loaders = {name: getattr(module, f"{name}_dataloader")() for name in names}
        for name, given in loaders.items():
            each = (
                list(given.values())
                if isinstance(given, dict)
                else given
                if isinstance(given, list | tuple)
                else [given]
            )
            if len(each := [loader for loader in each if loader is not None]) > 1:
                raise ConfigError(f"{title} has several {name} loaders. Give one, and use data=mixed for several sets.")
            if each:
                parts[name] = _part(each[0], f"the {name} part of {title}")
                if getattr(each[0], "collate_fn", default_collate) not in (default_collate, default_convert):
                    unused.append("collate_fn")
    if "train" not in parts:
        raise ConfigError(f"{title} has no train_dataloader.")
    note = f"Only the Datasets of {title} are used, and not its {' or '.join(dict.fromkeys(unused))}."
    return parts, [note] if unused else []


def _fixed_item(items: Items, index: int) -> Item:
    return items.read(index, text_seed("item", index) % 2**32)


def _content(item: Item) -> str:
    return f"{digest(item.hazy.data)}:{digest(item.clear.data)}"


def _unrepeatable(items: Items, index: int) -> DataError:
    return DataError(
        f"Item {index} of {items.label} differs from one reading to the next under the same seed, so a run on it could "
        "not be repeated or resumed. Draw from the global generator of torch, NumPy or Python, or from one that the "
        "Dataset keeps as an attribute from the start."
    )


def _is_random(items: Items, indices: Sequence[int]) -> bool:
    is_random = False
    for trial in range(_TRIALS):
        index = indices[trial * len(indices) // _TRIALS]
        first, other, again = (_content(items.read(index, seed)) for seed in (trial, trial + _TRIALS, trial))
        if first != again:
            raise _unrepeatable(items, index)
        is_random |= first != other
    return is_random


def _read_all(
    items: Items, indices: Sequence[int], prefix: str, *, is_random: bool
) -> tuple[list[OwnPair], list[Measured]]:
    """Each pair's scene is, for now, only the label that its item gave."""
    pairs, measured, brightest = [], [], 0.0
    for index in with_progress(indices, "Reading items", len(indices)):
        item = _fixed_item(items, index)
        hazy, clear = probe_image(item.hazy, "hazy"), probe_image(item.clear, "clear")
        # Under one seed, items that share a clear image get the same crop and flip of it, and so are recognised.
        look = probe_image(items.read(index, 0).clear, "clear") if is_random else clear
        name = f"{prefix}{item.name or index}"
        pairs.append(OwnPair(items, index, name, item.scene or "", hazy.size, f"{hazy.digest}:{clear.digest}", look))
        sides = f"the hazy image of item {index}", "its clear image"
        measured.append(Measured(*sides, hazy.bits, clear.bits, compare(item.hazy, item.clear)))
        brightest = max(brightest, float(to_depth(item.clear.max(keepdims=True), FLOAT32).item()))
    if brightest <= 1.01 / 255:
        raise DataError(
            f"No clear image of {items.label} is brighter than {brightest:.2g}. Is it divided by 255 twice?"
        )
    uses = Counter(pair.name for pair in pairs)
    return [
        replace(pair, name=f"{pair.name}#{pair.index}") if uses[pair.name] > 1 else pair for pair in pairs
    ], measured


def _judge(measured: Sequence[Measured], label: str, accepted: frozenset[str], notes: list[str]) -> list[int]:
    """Refuse wrong pairs, and give the places of the copies. A Dataset may well leave a few of its items clear."""
    verdicts = judge(measured, label, accepted)
    copies = [verdict.members[0] for verdict in verdicts if verdict.kind == "copies"]
    allowed = accepted | ({"copies"} if 2 * len(copies) < len(measured) else set())
    if refused := [verdict for verdict in verdicts if verdict.kind not in allowed]:
        raise DataError(
            f"Found {counted(len(refused), 'fault')} in {label}:\n{listing([each.message for each in refused])}\n"
            + how_to_insist({verdict.kind for verdict in refused}, "data.")[0]
            + " That setting comes with data=own."
        )
    notes += acceptance_notes(verdicts)
    return copies
