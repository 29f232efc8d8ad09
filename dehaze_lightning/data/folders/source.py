"""Pairs from a folder: split for `data=folder` and the named sets, or chosen for scoring."""

from collections.abc import Sequence
from pathlib import Path

from dehaze_lightning.data.checks.accepting import Accept
from dehaze_lightning.data.folders.survey import Location, survey_folder
from dehaze_lightning.data.pairs import Pair, PairSet
from dehaze_lightning.data.splits import SplitRule
from dehaze_lightning.errors import DataError


def folder_pairs(
    *,
    root: str | None,
    hazy: str | None = None,
    clear: str | None = None,
    test_part: str | None = None,
    public_set: str | None = None,
    split: str = "standard",
    tiles: int | None = None,
    split_seed: int = 0,
    val_fraction: float = 0.1,
    test_fraction: float = 0.1,
    skip_faulty: bool = False,
    accept: Accept = None,
) -> PairSet:
    rule = SplitRule(split, split_seed, val_fraction, test_fraction)
    survey = survey_folder(
        Location(_path(root), _path(hazy), _path(clear), _path(test_part), public_set), accept=accept
    )
    survey.check(skip_faulty=skip_faulty, setting_prefix="data.")
    return survey.split(rule, tiles)


def pairs_to_score(
    location: Location, part: str, *, skip_faulty: bool, accept: Accept = None, setting_prefix: str = "--"
) -> tuple[Sequence[Pair], str, list[str]]:
    """The pairs of one part (or `all`, or `auto`), that part's name, and notes on how they were chosen.

    A part that the data did not come with is cut as `data=folder` cuts it by default. Messages spell
    settings with `setting_prefix`, which is `data.` in training.
    """
    survey = survey_folder(location, prefer_test=part in ("auto", "test"), accept=accept)
    survey.check(skip_faulty=skip_faulty, setting_prefix=setting_prefix)
    if part in ("auto", "test") and survey.parts["test"]:
        pairs: Sequence[Pair] = survey.parts["test"]
        part, notes = "test", survey.notes
    elif part in ("auto", "all"):
        pairs, part, notes = survey.pairs, "all", survey.notes
    else:
        pair_set = survey.split(SplitRule())
        pairs, notes = pair_set.parts[part], list(pair_set.notes)
        if not pairs:
            raise DataError(f"The data has too few scenes for a {part} part. Use --split all.")
    if not (hazy_pairs := [pair for pair in pairs if pair.name not in survey.copies]):
        raise DataError("Every hazy image is a copy of its clear one, so there is nothing to score.")
    return hazy_pairs, part, notes


def _path(text: str | None) -> Path | None:
    return None if text is None else Path(str(text)).expanduser()
