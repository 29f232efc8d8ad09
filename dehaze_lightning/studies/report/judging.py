"""Comparing each row with the baseline, and each choice of a grid with its alternative.

The tests of PSNR over seeds are one family, which makes a false claim at most 5% of the time (Bonferroni). Bonferroni
holds however the tests depend on each other, and its intervals agree with its verdicts. All the other measures
together are a second family, so that adding one never weakens the verdicts on PSNR. The tests over images are divided
in the same way.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dehaze_lightning.studies.noise import Noise
from dehaze_lightning.studies.report.findings import DataSet, Entry, Findings, MainEffect, Row
from dehaze_lightning.studies.report.image_scores import ImageScores, read_image_scores
from dehaze_lightning.studies.statistics import ALPHA, Comparison, Difference, compare, over_scenes, over_seeds

FIRST_LOOK = 3  # The stopping rule decides nothing with fewer seeds.


@dataclass(frozen=True)
class _Test:
    measure: str
    found: Difference
    kept_in: dict[str, Comparison]


def judge_seeds(findings: Findings) -> None:
    """Under a stopping rule the error rate is also divided among all the looks that the rule could have taken.

    These are repeated confidence intervals (Jennison and Turnbull, 1989), which hold whenever a study stops.
    """
    findings.effects = []
    tests = [test for data in findings.data_sets for test in _seed_tests(findings, data)]
    if findings.stopping:
        most = max([findings.stopping[1], *(test.found.count for test in tests)])
        findings.looks = max(1, most - FIRST_LOOK + 1)
    findings.family = _decide(findings, tests, ALPHA / findings.looks)


def judge_images(findings: Findings) -> None:
    _decide(findings, [test for data in findings.data_sets for test in _image_tests(findings, data)], ALPHA)


def _decide(findings: Findings, tests: Sequence[_Test], alpha: float) -> int:
    """Gives each test its verdict, and returns the size of PSNR's family."""
    sizes = Counter(test.measure == "psnr" for test in tests if test.found.freedom)
    for test in tests:
        measure = findings.measures[test.measure]
        test.kept_in[test.measure] = compare(
            test.found,
            alpha=alpha / max(1, sizes[test.measure == "psnr"]),
            higher_is_better=measure.higher_is_better,
            within_db=findings.within_db if measure.unit.strip() == "dB" else None,
        )
    return sizes[True]


def _seed_tests(findings: Findings, data: DataSet) -> Iterator[_Test]:
    entries = [row.entries[data.name] for row in findings.rows]
    fixed = np.array([entry.is_fixed for entry in entries])
    brought = np.array([not entry.runs for entry in entries])
    seeds = sorted({each.seed for entry in entries for each in entry.scored})
    effects = list(_main_effects(findings, data)) if findings.is_factorial else []
    each_row = np.eye(len(entries))
    for measure in findings.measures:
        by_seed = [entry.by_seed(measure) for entry in entries]
        if not any(by_seed):
            continue
        # A fixed row has its one score at every seed. It has no noise, and so no part in estimating it.
        scores = np.array(
            [
                [next(iter(each.values()), np.nan) if is_fixed else each.get(seed, np.nan) for seed in seeds]
                for each, is_fixed in zip(by_seed, fixed, strict=True)
            ]
        )
        noise = Noise.of(np.where(fixed[:, None], np.nan, scores))
        for entry, is_wild in zip(entries, noise.wild, strict=True) if measure == "psnr" else ():
            entry.is_wild = bool(is_wild)
        against = [(entry.over_seeds, weights - each_row[0]) for entry, weights in zip(entries, each_row, strict=True)]
        for kept_in, weights in (*against[1:], *((effect.over_seeds, weights) for effect, weights in effects)):
            if found := over_seeds(scores, weights, noise):
                # Weights that were brought from elsewhere have no seeds, and are judged over test images alone.
                has_no_seeds = fixed[weights != 0].all() or brought[weights != 0].any()
                yield _Test(measure, Difference(found.mean, 1) if has_no_seeds else found, kept_in)


def _main_effects(findings: Findings, data: DataSet) -> Iterator[tuple[MainEffect, np.ndarray]]:
    """The weights that give a level's mean over all other choices, less that of the first row's level."""
    entries = [row.entries[data.name] for row in findings.configurations]
    trained = [set(entry.by_seed("psnr")) for entry in entries if not entry.is_fixed]
    if trained and not set.intersection(*trained):
        return

    def mean_of(factor: str, level: str) -> np.ndarray:
        members = np.array([row.levels.get(factor) == level for row in findings.rows])
        return members / members.sum()

    for factor in findings.factors:
        reference, *levels = dict.fromkeys(row.levels[factor] for row in findings.configurations)
        for level in levels:
            findings.effects.append(MainEffect(data.name, factor, level, reference))
            yield findings.effects[-1], mean_of(factor, level) - mean_of(factor, reference)


def _image_tests(findings: Findings, data: DataSet) -> Iterator[_Test]:
    baseline, *others = findings.rows
    theirs = _by_image(findings, baseline, data)
    for row in others:
        ours = _by_image(findings, row, data)
        if len({each.names for each in (*ours.values(), *theirs.values())}) != 1 or not (ours and theirs):
            continue
        entry, scenes = row.entries[data.name], next(iter(ours.values())).scenes
        shared = _paired_seeds(entry, baseline.entries[data.name]) & ours.keys() & theirs.keys()
        for measure in findings.measures:
            sides = [
                [
                    each.values[measure]
                    for seed, each in side.items()
                    if measure in each.values and seed in (shared or side)
                ]
                for side in (ours, theirs)
            ]
            if all(sides):
                yield _Test(
                    measure, over_scenes(np.mean(sides[0], 0) - np.mean(sides[1], 0), scenes), entry.over_images
                )


def _paired_seeds(first: Entry, second: Entry) -> set[int]:
    return set() if first.is_fixed or second.is_fixed else set(first.by_seed("psnr")) & set(second.by_seed("psnr"))


def _by_image(findings: Findings, row: Row, data: DataSet) -> dict[int, ImageScores]:
    by_seed = {}
    for scored in row.entries[data.name].scored:
        if (scores := read_image_scores(findings, scored)) is not None:
            by_seed[scored.seed], data.scenes = scores, int(scores.scenes.max()) + 1
    return by_seed
