"""The verdicts, checked by simulating whole studies."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dehaze_lightning.studies.report.findings import DataSet, Entry, Findings, Row, judge
from dehaze_lightning.studies.statistics import compare, estimate
from dehaze_lightning.studies.study import Progress

LEVELS = [{"a": a, "b": b} for a in "01" for b in "012"]


def judged(scores):
    """`scores` is rows x seeds."""
    rows = []
    for levels, by_seed in zip(LEVELS, scores, strict=True):
        runs = [(SimpleNamespace(seed=seed), Progress("finished", {"test": {"psnr": psnr}})) for seed, psnr in by_seed]
        rows.append(Row(str(levels), levels, None, {"data": Entry(runs)}))
    findings = Findings("study", ["a", "b"], [DataSet("data", "standard", "standard", "")], rows)
    judge(findings)
    return findings


def simulate(rng, seeds, effects=0, noise=0.2):
    """Each seed is lucky or unlucky for every row at once, which pairing must remove."""
    scores = (
        25
        + rng.normal(0, 1, seeds)
        + np.reshape(effects, (-1, 1))
        + np.reshape(noise, (-1, 1)) * rng.normal(size=(6, seeds))
    )
    return judged([list(enumerate(row)) for row in scores])


@pytest.mark.parametrize(("seeds", "noise"), [(2, 0.2), (3, 0.2), (5, [0.05, 0.1, 0.1, 0.3, 0.6, 1.0])])
def test_with_no_effect_at_most_one_study_in_twenty_claims_one(seeds, noise):
    rng = np.random.default_rng(seeds)
    studies = [simulate(rng, seeds, noise=noise) for _ in range(1500)]
    assert studies[0].family == 5 + 3
    claims = np.mean([any(each.verdict in ("better", "worse") for each in study.comparisons()) for study in studies])
    assert 0.02 < claims < 0.06


@pytest.mark.parametrize(("seeds", "effect"), [(3, 1.5), (5, 0.6), (5, -0.9)])
def test_a_real_effect_is_found_as_often_as_theory_says(seeds, effect):
    rng, error = np.random.default_rng(0), 0.2 * np.sqrt(2 / seeds)
    verdicts = [
        simulate(rng, seeds, [0, effect, 0, 0, 0, 0]).rows[1].entries["data"].comparison.verdict for _ in range(800)
    ]
    power = stats.nct.sf(stats.t.isf(0.05 / 8 / 2, seeds - 1), seeds - 1, abs(effect) / error)
    assert verdicts.count("better" if effect > 0 else "worse") / 800 == pytest.approx(power, abs=0.05)


@pytest.mark.parametrize(("seeds", "family"), [(2, 1), (2, 200), (3, 10), (10, 4)])
def test_the_detectable_difference_is_found_four_times_in_five(seeds, family):
    rng = np.random.default_rng(0)
    detectable = compare(stats.zscore(rng.normal(size=seeds), ddof=1), family=family).detectable
    found = [compare(rng.normal(detectable, 1, seeds), family=family).verdict == "better" for _ in range(1500)]
    assert np.mean(found) == pytest.approx(0.8, abs=0.03)


@given(seed=st.integers(0, 999), count=st.integers(2, 9), family=st.integers(1, 12))
def test_intervals_and_verdicts_are_scipys(seed, count, family):
    values = np.random.default_rng(seed).normal(1.5, 1, count)
    test, ours = stats.ttest_1samp(values, 0), estimate(values)
    assert (ours.mean - ours.margin, ours.mean + ours.margin) == pytest.approx(tuple(test.confidence_interval()))
    assert (compare(values, family=family).verdict != "no clear difference") == (test.pvalue < 0.05 / family)


def test_main_effects_average_over_the_other_choices():
    findings = simulate(np.random.default_rng(0), 3, [0, 1, -2, 3, 4, 1], noise=0.001)
    effects = {(each.factor, each.level): each.comparison for each in findings.effects}
    assert {key: round(each.difference.mean, 2) for key, each in effects.items()} == {
        ("a", "1"): 3,
        ("b", "1"): 1,
        ("b", "2"): -2,
    }
    assert effects["b", "2"].verdict == "worse"


def test_only_shared_seeds_are_paired_and_one_gives_no_verdict():
    whole = [(0, 20.0), (1, 30.0), (2, 25.0)]
    findings = judged([whole, [(1, 31.0), (5, 99.0)], [(2, 26.0), (0, 21.0)], [], whole, whole])
    single, double, absent, same, _ = (row.entries["data"].comparison for row in findings.rows[1:])
    assert (single.difference.mean, single.verdict) == (1, None)
    assert (double.difference.mean, double.pairs) == (1, 2)
    assert (absent, same.verdict, findings.effects) == (None, "no clear difference", [])
