"""Letting a user who knows better keep pairs that the checks refuse."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from dehaze_lightning.data.checks.verdicts import Verdict
from dehaze_lightning.data.pairs import Pair, PairSet
from dehaze_lightning.data.splits import SplitRule
from dehaze_lightning.errors import ConfigError
from dehaze_lightning.terminal import counted

KINDS = ("copies", "swapped", "mismatched", "dark")

Accept = str | Sequence[str] | None


def accepted_kinds(accept: Accept) -> frozenset[str]:
    names = accept if isinstance(accept, list | tuple) else [] if accept is None else [accept]
    kinds = frozenset(kind.strip() for name in names for kind in str(name).split(","))
    if unknown := sorted(kinds - set(KINDS)):
        raise ConfigError(f"'{unknown[0]}' is not a kind of pair to accept. Choose from: {', '.join(KINDS)}.")
    return kinds


def how_to_insist(kinds: Collection[str], setting_prefix: str) -> list[str]:
    """A sentence, if there is anything to insist on."""
    names = ",".join(kind for kind in KINDS if kind in kinds)
    option = f"--accept {names}" if setting_prefix == "--" else f"data.accept={names}"
    option = f'"data.accept=[{names}]"' if option.startswith("data.") and len(kinds) > 1 else option
    copies = " Copies are then trained on, but never scored." if "copies" in kinds else ""
    return [f"If these pairs are as you mean them, insist with {option}.{copies}"] if kinds else []


def acceptance_notes(verdicts: Iterable[Verdict]) -> list[str]:
    groups: dict[tuple[bool, str], list[Verdict]] = defaultdict(list)
    for verdict in verdicts:
        groups[verdict.is_meant, verdict.kind].append(verdict)
    notes = []
    for (is_meant, kind), group in groups.items():
        amount = counted(sum(len(verdict.members) for verdict in group), "pair")
        meant = f"`dehaze synth` left {amount} without haze, to be trained on and never scored."
        notes.append(meant if is_meant else f"Accepted {amount} as '{kind}'. The first: {group[0].message}.")
    return notes


def split_without_scoring(
    copies: Collection[str], rule: SplitRule, parts: Mapping[str, Sequence[Pair]], *, layout: str, notes: Sequence[str]
) -> PairSet:
    """Split `parts` so that no pair named in `copies` is validated on or scored: its 100 dB would swamp any mean."""
    pairs = rule.apply(parts, layout=layout, notes=notes)
    if not any(pair.name in copies for pair in (*pairs.val, *pairs.scored)):
        return pairs
    hazy_parts = {part: [pair for pair in members if pair.name not in copies] for part, members in parts.items()}
    pairs = rule.apply(hazy_parts, layout=layout, notes=notes)
    held_out = {pair.scene for pair in (*pairs.val, *pairs.scored)}
    kept = [pair for pair in parts["train"] if pair.name in copies and pairs.test and pair.scene not in held_out]
    note = f"Left out {counted(len(copies) - len(kept), 'pair')} without haze, which cannot be scored."
    return replace(pairs, train=[*pairs.train, *kept], notes=[*pairs.notes, *[note] * (len(kept) < len(copies))])
