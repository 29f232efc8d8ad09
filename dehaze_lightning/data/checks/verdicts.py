"""Deciding which pairs are wrong, from what was measured of each and of the pairs beside it."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from dehaze_lightning.data.checks.bit_depth import describe_bits, unfilled
from dehaze_lightning.data.checks.comparison import Comparison

# The highest gain of a true pair was 0.7 on real photographs and 0.9 in the thinnest synthetic haze.
_SWAPPED_PAIR, _SWAPPED_SET = 1.15, 1.0
# The significance that few unrelated pairs of small images exceed, and that half of them do not reach.
_CHANCE_PAIR, _CHANCE_SET = 3.5, 1.8


class Measured(NamedTuple):
    hazy: object  # what messages call each image
    clear: object
    hazy_bits: int
    clear_bits: int
    comparison: Comparison


@dataclass(frozen=True)
class Verdict:
    kind: str  # copies, swapped, mismatched or dark
    message: str
    members: Sequence[int]  # the places of the pairs that it is about
    is_meant: bool = False  # a copy that `dehaze synth` made on purpose


def judge(pairs: Sequence[Measured], label: str, accept: frozenset[str]) -> list[Verdict]:
    """What is wrong with pairs that came from one place, which is called `label`. Accepted kinds are given too."""
    verdicts = _dark(pairs)
    # Until an image is scaled, it seems to have no contrast, and would be taken for the hazier one.
    unscaled = set() if "dark" in accept else {member for verdict in verdicts for member in verdict.members}
    rest = {place: pair for place, pair in enumerate(pairs) if place not in unscaled}
    verdicts += [
        Verdict("copies", f"{pair.hazy} is a copy of {pair.clear}", [place])
        for place, pair in rest.items()
        if pair.comparison.finding == "copy"
    ]
    rest = {place: pair for place, pair in rest.items() if pair.comparison.finding != "copy"}
    return verdicts + _mismatched(rest) + _swapped(rest, label)


def _dark(pairs: Sequence[Measured]) -> list[Verdict]:
    hazy, clear = unfilled([pair.hazy_bits for pair in pairs]), unfilled([pair.clear_bits for pair in pairs])
    verdicts = []
    for place in sorted(hazy | clear):
        pair = pairs[place]
        name, bits = (pair.hazy, hazy[place]) if place in hazy else (pair.clear, clear[place])
        also = f", as does {pair.clear}" if place in hazy and place in clear else ""
        verdicts.append(Verdict("dark", f"{name} {describe_bits(bits)}{also}", [place]))
    return verdicts


def _mismatched(pairs: dict[int, Measured]) -> list[Verdict]:
    count = Counter(pair.comparison.finding for pair in pairs.values())
    # Under each finding, a pair is wrong if its significance is below this. Where the haze hides some scenes, it
    # leaves many others barely visible (`likely`). So a lack of likeness counts only in a set with few of those.
    limits = {"unrelated": math.inf}
    if 20 * count["likely"] <= len(pairs):
        limits["faint"] = math.inf
    if count["sure"] >= max(2, 5 * count["likely"], count["doubtful"] / 3):
        limits["doubtful"] = _CHANCE_PAIR
    if len(pairs) > 3 and median(pair.comparison.significance for pair in pairs.values()) < _CHANCE_SET:
        limits |= {"faint": math.inf, "doubtful": math.inf}
    verdicts = []
    for place, (hazy, clear, _, _, comparison) in pairs.items():
        if comparison.movement:
            message = f"{hazy} does not line up with {clear}: it is {comparison.movement}"
            verdicts.append(Verdict("mismatched", message, [place]))
        elif comparison.significance < limits.get(comparison.finding, -math.inf):
            verdicts.append(Verdict("mismatched", f"{hazy} does not show the scene of {clear}", [place]))
    return verdicts


def _swapped(pairs: dict[int, Measured], label: str) -> list[Verdict]:
    gains = {
        place: pair.comparison.gain for place, pair in pairs.items() if pair.comparison.finding in ("sure", "likely")
    }
    if len(gains) > 2 and (leaning := sum(gain > _SWAPPED_SET for gain in gains.values())) >= 0.6 * len(gains):
        message = (
            f"{label}: the sides seem swapped, as the hazy image is the clearer in {leaning} of {len(gains)} pairs"
        )
        return [Verdict("swapped", message, list(gains))]
    return [
        Verdict("swapped", f"{pairs[place].hazy} is clearer than {pairs[place].clear}: the two seem swapped", [place])
        for place, gain in gains.items()
        if gain > _SWAPPED_PAIR
    ]
