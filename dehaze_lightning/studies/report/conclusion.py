"""What a report found, in a sentence or two for each test set."""

from collections import Counter

from dehaze_lightning.data.pairs import FIT_CHECK
from dehaze_lightning.studies.report.findings import DataSet, Entry, Findings, Row
from dehaze_lightning.studies.statistics import UNCLEAR, Comparison
from dehaze_lightning.terminal import counted

_MOST_EFFECTS = 3


def conclusions(findings: Findings) -> list[str]:
    return [" ".join(conclusion(findings, data)) for data in findings.data_sets]


def conclusion(findings: Findings, data: DataSet) -> list[str]:
    """The answer in one sentence, and then any that add to it or qualify it."""
    scored = [(row, entry) for row, entry in findings.on(data.name) if entry.scored]
    if not scored:
        return [f"Nothing has been scored on {data.name} yet."]
    # A model that was trained on the test images cannot be said to win on them.
    fair = [(row, entry) for row, entry in scored if not entry.seen]
    by_seeds, by_images = (_against_baseline(findings, fair, basis) for basis in ("seeds", "test images"))
    answer, *sentences = by_seeds or by_images or _highest(fair or scored, data)
    if by_seeds and by_images:
        answer = f"of the rows with seeds to pair, {answer}"
    kind = "training image" if data.split == FIT_CHECK else "test image"
    sentences = [f"On {data.name} ({counted(data.images or 0, kind)}), {answer}", *sentences, *_effects(findings, data)]
    if by_seeds and by_images:
        sentences += [f"Of the others, {by_images[0]}", *by_images[1:]]
    if seen := [row.label for row, entry in scored if entry.seen]:
        who = seen[0] if len(seen) == 1 else f"{len(seen)} rows"
        sentences.append(f"Some of these images were used to train {who}, so those scores are no fair test.")
    if missing := sum(max(0, len(entry.runs) - len(entry.scored)) for _, entry in findings.on(data.name)):
        sentences.append(f"This leaves out {counted(missing, 'run')} with no usable score.")
    return sentences


def _amount(found: Comparison) -> str:
    return f"{abs(found.difference.mean):.2f} ± {found.difference.margin:.2f} dB"


def _against_baseline(findings: Findings, scored: list[tuple[Row, Entry]], basis: str) -> list[str]:
    """For the rows whose verdicts are over `basis`. Those over test images speak only for single checkpoints."""
    judged = [(row, entry.deciding[0]) for row, entry in scored if entry.deciding and entry.deciding[1] == basis]
    if not judged:
        return []
    row, best = max(judged, key=lambda each: (each[1].is_clear, each[1].difference.mean))
    baseline = f"the baseline ({findings.rows[0].label})"
    over = f"judged over {basis}" + " for these weights only" * (basis != "seeds")
    if best.is_clear:
        tally = Counter(found.verdict for each, found in judged if each is not row).most_common()
        rest = ", ".join(f"{count} {'with ' * (verdict == UNCLEAR)}{verdict}" for verdict, count in tally)
        answer = f"{row.label} is {best.verdict} than {baseline} by {_amount(best)} of PSNR, {over}."
        return [answer, f"Other rows: {rest}."] if rest else [answer]
    if all(found.is_decided for _, found in judged):
        return [f"{row.label if len(judged) == 1 else 'every row'} is {best.verdict} to {baseline}, {over}."]
    bound = max(found.bound or 0 for _, found in judged)
    return [
        f"no row differs clearly in PSNR from {baseline}, {over}.",
        f"{row.label} {'leads' if best.difference.mean > 0 else 'trails'} it by {_amount(best)}.",
        f"Differences of up to {bound:.2f} dB are not ruled out.",
    ]


def _highest(scored: list[tuple[Row, Entry]], data: DataSet) -> list[str]:
    means = [(found.mean, row.label) for row, entry in scored if (found := entry.pooled("psnr"))]
    psnr, name = max(means, key=lambda each: each[0])
    hazy = f", where the hazy input has {data.hazy_input['psnr']:.2f} dB" if data.hazy_input else ""
    if len(means) == 1:
        return [f"{name} has a PSNR of {psnr:.2f} dB{hazy}."]
    return [
        f"{name} has the highest PSNR, {psnr:.2f} dB{hazy}.",
        "There is no verdict, which needs two seeds or two scenes that a row shares with the baseline.",
    ]


def _effects(findings: Findings, data: DataSet) -> list[str]:
    effects = [(each, each.over_seeds["psnr"]) for each in findings.effects if each.data == data.name]
    clear = sorted((each for each in effects if each[1].is_clear), key=lambda each: -abs(each[1].difference.mean))
    said = [
        f"{effect.factor}={effect.level} is {found.verdict} than {effect.reference} by {_amount(found)}"
        for effect, found in clear[:_MOST_EFFECTS]
    ]
    return [f"Averaged over the other choices, {'; '.join(said)}."] if said else []
