"""The verdicts, checked against textbook tests and by simulating whole studies."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dehaze_lightning.metrics.measures import MEASURES
from dehaze_lightning.studies.noise import Noise
from dehaze_lightning.studies.progress import Progress
from dehaze_lightning.studies.report.findings import DataSet, Entry, Findings, Row, Scored
from dehaze_lightning.studies.report.judging import judge_seeds
from dehaze_lightning.studies.resolving import undecided
from dehaze_lightning.studies.statistics import Difference, compare, estimate, over_scenes, over_seeds

NAN = np.nan


def findings_of(scores, levels=None, stopping=None):
    """`scores` holds each row's PSNR by seed, with NaN for a missing run."""
    levels = levels or [{"row": str(number)} for number in range(len(scores))]
    rows = []
    for number, (level, by_seed) in enumerate(zip(levels, scores, strict=True)):
        present = [(seed, psnr) for seed, psnr in enumerate(by_seed) if np.isfinite(psnr)]
        cells = [SimpleNamespace(id=(number, seed), seed=seed, trains=True) for seed, _ in present]
        scored = [Scored(seed, {"psnr": psnr}, Path(), "") for seed, psnr in present]
        entry = Entry([(cell, Progress("finished", None)) for cell in cells], scored)
        rows.append(Row(str(level), level, entries={"data": entry}))
    data = [DataSet("data", "standard", "standard", "")]
    return Findings("study", list(levels[0]), rows, data, stopping, measures={"psnr": MEASURES["psnr"]})


def judged(scores, levels=None):
    """The comparisons of PSNR: each row's with the baseline, and then the main effects."""
    findings = findings_of(scores, levels)
    judge_seeds(findings)
    return [
        each.over_seeds.get("psnr") for each in (*(row.entries["data"] for row in findings.rows[1:]), *findings.effects)
    ]


def draw(rng, noise, seeds=3, effects=0, missing=0):
    """Each seed is lucky or unlucky for every row at once, which pairing must remove."""
    scores = 25 + rng.normal(0, 1, seeds) + np.reshape(effects, (-1, 1))
    scores = scores + 0.2 * np.reshape(noise, (-1, 1)) * rng.normal(size=(len(noise), seeds))
    scores.flat[rng.choice(scores.size, missing, replace=False)] = NAN
    return scores


def grid(*sizes):
    return [dict(zip("abc", map(str, place), strict=False)) for place in np.ndindex(*sizes)]


@pytest.mark.parametrize(
    ("noise", "seeds", "missing", "levels"),
    [
        ([1] * 8, 3, 0, None),
        ([3] + [1] * 7, 3, 0, None),
        ([1] * 7 + [10], 3, 0, None),
        ([3] + [1] * 7, 4, 5, None),
        ([1, 1, 1, 10], 3, 0, grid(2, 2)),
        ([1] * 4, 2, 0, grid(2, 2)),
    ],
)
def test_with_no_effect_at_most_6_percent_of_studies_claim_one(noise, seeds, missing, levels):
    rng = np.random.default_rng(0)
    studies = (judged(draw(rng, noise, seeds, missing=missing), levels) for _ in range(1200))
    assert 0.005 < np.mean([any(each and each.is_clear for each in study) for study in studies]) < 0.06


def test_eight_rows_give_intervals_over_twice_as_narrow_as_paired_tests_and_a_wild_row_does_not_blur_them():
    rng, ours, paired, beside_wild = np.random.default_rng(0), [], [], []
    for _ in range(500):
        scores = draw(rng, [1] * 8)
        ours += [each.difference.margin for each in judged(scores)]
        paired += list(stats.t.isf(0.05 / 14, 2) * stats.sem(scores[1:] - scores[0], axis=1))
        scores[-1] += rng.normal(0, 2, 3)
        beside_wild += [each.difference.margin for each in judged(scores)[:-1]]
    assert np.mean(paired) / np.mean(ours) > 2.3
    assert np.mean(beside_wild) / np.mean(ours) < 1.1


@pytest.mark.parametrize(
    "scores",
    [
        [[20.0, 20.3], [21.43, 21.83], [20.05, 20.28], [21.46, 21.77]],
        [[20.0, 20.3], [21.43, 21.83], [20.1, 20.4], [21.5, 21.8]],  # Three rows agree exactly.
    ],
)
def test_two_seeds_of_a_two_by_two_grid_show_a_gain_of_one_and_a_half_db(scores):
    without, _, with_attention, attention, loss = judged(scores, grid(2, 2))
    assert (without.verdict, with_attention.verdict, attention.is_clear) == ("better", "better", False)
    assert (loss.verdict, loss.difference.mean) == ("better", pytest.approx(1.45, abs=0.02))


@given(seed=st.integers(0, 999), rows=st.integers(4, 9), seeds=st.integers(3, 6), missing=st.integers(0, 3))
def test_the_pooled_noise_is_the_residual_of_least_squares(seed, rows, seeds, missing):
    scores = draw(np.random.default_rng(seed), [1] * rows, seeds, missing=missing)
    noise = Noise.of(scores)
    row, column = np.nonzero(np.isfinite(scores) & noise.pooled[:, None])
    design, values = np.hstack([np.eye(rows)[row], np.eye(seeds)[column]]), scores[row, column]
    freedom = len(values) - np.linalg.matrix_rank(design)
    assert noise.freedom == freedom
    if freedom:
        variance = np.sum((design @ np.linalg.lstsq(design, values)[0] - values) ** 2) / freedom
        assert noise.variances[noise.pooled].min() == pytest.approx(variance)


@given(seed=st.integers(0, 999), count=st.integers(2, 9), alpha=st.sampled_from([0.05, 0.005]))
def test_two_rows_get_the_paired_t_test_and_so_do_scenes_of_one_image(seed, count, alpha):
    scores = draw(np.random.default_rng(seed), [1, 1], count, effects=[0, 0.4])
    test = stats.ttest_rel(scores[1], scores[0])
    by_seeds = over_seeds(scores, np.array([-1, 1]), Noise.of(scores))
    for found in (by_seeds, over_scenes(scores[1] - scores[0], np.arange(count))):
        ours = compare(found, alpha=alpha)
        assert ours.difference.mean + ours.difference.margin == pytest.approx(test.confidence_interval(1 - alpha).high)
        assert ours.is_clear == (test.pvalue < alpha)
    level = estimate(list(scores[0]))
    assert level.mean + level.margin == pytest.approx(stats.ttest_1samp(scores[0], 0).confidence_interval().high)


def test_many_images_of_few_scenes_are_not_taken_for_many_scenes():
    rng, scenes = np.random.default_rng(0), np.repeat(np.arange(8), [3, 5, 10, 10, 10, 10, 15, 20])
    differences = (rng.normal(size=8)[scenes] + rng.normal(0, 0.3, len(scenes)) for _ in range(3000))
    assert 0.02 < np.mean([compare(over_scenes(each, scenes), alpha=0.05).is_clear for each in differences]) < 0.06


@pytest.mark.parametrize(("freedom", "alpha"), [(1, 0.05), (1, 1e-5), (2, 0.005), (2, 1e-5), (8, 0.005), (40, 1e-6)])
def test_the_detectable_difference_has_a_power_of_80_percent(freedom, alpha):
    shift = compare(Difference(0, 2, 1, freedom), alpha=alpha).detectable
    rng = np.random.default_rng(0)
    found = rng.normal(shift, 1, 20000) / np.sqrt(rng.chisquare(freedom, 20000) / freedom)
    assert np.mean(found > stats.t.isf(alpha / 2, freedom)) == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize(
    ("mean", "higher_is_better", "verdict"),
    [
        (0.3, True, "better"),
        (0.3, False, "worse"),
        (-0.3, False, "better"),
        (-0.3, None, "lower"),
        (0.05, True, "equivalent within 0.2 dB"),
        (-0.1, True, "no clear difference"),
    ],
)
def test_a_verdict_follows_the_interval_and_the_direction_of_its_measure(mean, higher_is_better, verdict):
    found = Difference(mean, 9, 0.05, 8)
    assert compare(found, alpha=0.05, higher_is_better=higher_is_better, within_db=0.2).verdict == verdict


def test_main_effects_average_over_the_other_choices():
    effects = judged(draw(np.random.default_rng(0), [0.005] * 6, effects=[0, 1, -2, 3, 4, 1]), grid(2, 3))[5:]
    assert [(round(each.difference.mean, 2), each.verdict) for each in effects] == [
        (3, "better"),
        (1, "better"),
        (-2, "worse"),
    ]


def test_only_shared_seeds_are_paired_and_one_gives_no_verdict():
    whole = [20.1, 30.7, 25.3]
    single, double, absent, same, _ = judged(
        [whole, [NAN, 31.7, NAN, 99], [21.1, NAN, 26.3], [], whole, whole], grid(2, 3)
    )
    assert (single.difference.mean, single.verdict) == (pytest.approx(1), None)
    assert (double.difference.mean, double.count) == (pytest.approx(1), 2)
    assert (absent, same.verdict) == (None, "equivalent within 0.2 dB")


def resolved(scores, resolve_db=0.2):
    """Adds seeds as a sweep does. Returns the last comparisons, and each row's number of seeds."""
    counts, most = [2] * len(scores), scores.shape[1]
    while True:
        findings = findings_of([row[:n] for row, n in zip(scores, counts, strict=True)], stopping=(resolve_db, most))
        findings.within_db = resolve_db
        if not (cells := undecided(findings, most)):
            return [row.entries["data"].over_seeds["psnr"] for row in findings.rows[1:]], counts
        for cell in cells:
            counts[cell.id[0]] = cell.seed + 2


@pytest.mark.parametrize("noise", [[1, 1], [3, 1, 1, 1]])
def test_adding_seeds_until_a_verdict_keeps_the_error_rate(noise):
    rng = np.random.default_rng(0)
    studies = (resolved(draw(rng, noise, 8))[0] for _ in range(300))
    assert np.mean([any(each.is_clear for each in study) for study in studies]) < 0.06


def test_seeds_go_only_to_open_rows_and_their_baseline():
    scores = draw(np.random.default_rng(0), [0.2, 0.2, 0.2, 10], 10, effects=[0, 3, 0, 0])
    comparisons, counts = resolved(scores, 0.3)
    assert [each.verdict for each in comparisons] == ["better", "equivalent within 0.3 dB", "no clear difference"]
    assert counts[1] == 3 <= counts[2] < counts[3] == counts[0] == 10
