"""Pairs from a folder: split for `data=folder` and the named sets, or chosen for scoring."""

from collections.abc import Sequence
from pathlib import Path

from dehaze_lightning.data.folders.survey import Location, survey_folder
from dehaze_lightning.data.pairs import Pair, PairSet
from dehaze_lightning.data.splits import SplitRule
from dehaze_lightning.errors import DataError


def folder_pairs(
    *,
    root: str | None,
    hazy: str | None,
    clear: str | None,
    test_part: str | None = None,
    public_set: str | None,
    split: str,
    tiles: int | None,
    split_seed: int,
    val_fraction: float,
    test_fraction: float,
    skip_faulty: bool,
) -> PairSet:
    rule = SplitRule(split, split_seed, val_fraction, test_fraction)
    survey = survey_folder(Location(_path(root), _path(hazy), _path(clear), _path(test_part), public_set))
    survey.check(skip_faulty=skip_faulty, option="data.skip_faulty=true")
    return survey.split(rule, tiles)


def pairs_to_score(
    location: Location, part: str, *, skip_faulty: bool, setting_prefix: str = "--"
) -> tuple[Sequence[Pair], str, list[str]]:
    """The pairs of one part (or `all`, or `auto`), that part's name, and notes on how they were chosen.

    A part that the data did not come with is cut as `data=folder` cuts it by default. Messages spell
    settings with `setting_prefix`, which is `data.` in training.
    """
    survey = survey_folder(location, prefer_test=part in ("auto", "test"))
    survey.check(skip_faulty=skip_faulty, option="--skip-faulty" if setting_prefix == "--" else "data.skip_faulty=true")
    if part in ("auto", "test") and survey.parts["test"]:
        return survey.parts["test"], "test", survey.notes
    if part in ("auto", "all"):
        return survey.pairs, "all", survey.notes
    pair_set = survey.split(SplitRule())
    if not pair_set.parts[part]:
        raise DataError(f"The data has too few scenes for a {part} part. Use --split all.")
    return pair_set.parts[part], part, list(pair_set.notes)


def _path(text: str | None) -> Path | None:
    return None if text is None else Path(text)
