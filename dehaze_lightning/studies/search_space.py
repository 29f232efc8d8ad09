"""A multirun's swept values as Optuna's distributions, and drawing settings from them."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from hydra.core.override_parser.types import IntervalSweep

from dehaze_lightning.errors import ConfigError
from dehaze_lightning.studies.planning import Grid

if find_spec("optuna") is None:
    raise ConfigError("A search needs Optuna, which is an extra: pip install optuna")

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

Point = dict[str, Any]  # A value for each searched key. That of a choice is its whole override.

_RANDOM_TRIALS = 5  # They come before the sampler starts to follow the results.


class SearchSpace:
    """Seeds are never searched, since the luckiest would win. Each trial is run with all of them instead."""

    def __init__(self, grid: Grid) -> None:
        self.seeds = grid.axes.get("seed", [])
        others = {key: lines for key, lines in grid.axes.items() if key != "seed"}
        self.fixed = [lines[0] for lines in others.values() if len(lines) == 1]
        self.distributions: dict[str, BaseDistribution] = {
            **{key: CategoricalDistribution(lines) for key, lines in others.items() if len(lines) > 1},
            **{key: _distribution(key, interval) for key, interval in grid.intervals.items()},
        }
        if not self.distributions:
            raise ConfigError("search.trials needs something to search, such as 'recipe.lr=interval(1e-4,1e-2)'.")

    def chosen(self, point: Point) -> list[str]:
        return [value if isinstance(value, str) else f"{key}={value!r}" for key, value in point.items()]

    def cells(self, point: Point) -> list[list[str]]:
        overrides = [*self.fixed, *self.chosen(point)]
        return [[*overrides, seed] for seed in self.seeds] or [overrides]

    def extremes(self) -> list[Point]:
        """Each choice and both ends of each interval, one key at a time. They are checked before any trial runs."""
        values = {key: _ends(distribution) for key, distribution in self.distributions.items()}
        first = {key: options[0] for key, options in values.items()}
        return [first, *(first | {key: value} for key, options in values.items() for value in options[1:])]

    def draw(self, past: Sequence[tuple[Point, float | None]], running: Sequence[Point], seed: int) -> Point:
        """The next point. It depends only on the arguments, so a search that is resumed draws what it would have.

        A past trial with no score was pruned or failed, which Optuna counts as worse than any that finished.
        """
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        number = len(past) + len(running)
        sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=(seed * 100_003 + number) % 2**32)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        # Trials that are still running count as poor ones, so that those of one round differ from each other.
        for point, score in [*past, *((point, None) for point in running)]:
            state = TrialState.PRUNED if score is None else TrialState.COMPLETE
            study.add_trial(
                optuna.create_trial(state=state, value=score, params=point, distributions=self.distributions)
            )
        return _readable(study.ask(self.distributions).params, self.distributions)


def _distribution(key: str, interval: IntervalSweep) -> BaseDistribution:
    if key.lstrip("+") == "seed":
        raise ConfigError("A search over seeds would only find a lucky one. seed=0,1,2 runs each trial with all three.")
    whole = isinstance(interval.start, int) and isinstance(interval.end, int)
    try:
        kind: Any = IntDistribution if whole else FloatDistribution
        return kind(interval.start, interval.end, log="log" in interval.tags)
    except ValueError as error:
        raise ConfigError(f"Cannot search {key.lstrip('+')}: {error}") from error


def _ends(distribution: Any) -> list[Any]:
    if isinstance(distribution, CategoricalDistribution):
        return list(distribution.choices)
    if isinstance(distribution, IntDistribution):
        return [distribution.low, distribution.high]
    margin = (distribution.high - distribution.low) * 1e-4  # An end itself, such as a rate of 0, is never drawn.
    return [distribution.low + margin, distribution.high - margin]


def _readable(point: Point, distributions: Mapping[str, Any]) -> Point:
    """Four digits are enough for a setting, and they go into the names of folders."""
    return {
        key: min(max(float(f"{value:.4g}"), distributions[key].low), distributions[key].high)
        if isinstance(value, float) and distributions[key].high - distributions[key].low > 0.05 * abs(value)
        else value
        for key, value in point.items()
    }
