"""The findings as tables of text, which every format then prints in its own way."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from dehaze_lightning.data.pairs import FIT_CHECK
from dehaze_lightning.metrics.measures import MEASURES
from dehaze_lightning.metrics.protocols import PROTOCOLS
from dehaze_lightning.studies.labels import is_budget, label
from dehaze_lightning.studies.report.findings import Entry, Findings, Row
from dehaze_lightning.studies.statistics import Comparison, Estimate
from dehaze_lightning.terminal import counted

Value = str | bool  # a bool is a tick or a cross
_NOTHING = "-"


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[tuple[str, str]]  # the data set that a column belongs to, if any, and its heading
    rows: list[list[Value]]
    notes: list[str] = field(default_factory=list)


def make_tables(findings: Findings) -> list[Table]:
    tables = (_scores(findings), _differences(findings), _effects(findings), _costs(findings), _incomplete(findings))
    return [table for table in tables if table.rows]


def _toggles(findings: Findings) -> dict[str, str]:
    """In a factorial grid, each choice between two options is a column of ticks, headed by the one that is added."""
    added = {
        factor: {row.levels[factor] for row in findings.rows} - {level}
        for factor, level in findings.rows[0].levels.items()
    }
    return {
        factor: next(iter(levels))
        for factor, levels in added.items()
        if findings.is_factorial and len(levels) == 1 and "." not in factor
    }


def _heads(findings: Findings) -> list[tuple[str, str]]:
    toggles = _toggles(findings)
    return [("", toggles.get(factor, factor)) for factor in findings.factors]


def _names(findings: Findings, row: Row) -> list[Value]:
    toggles = _toggles(findings)
    return [level == toggles[factor] if factor in toggles else level for factor, level in row.levels.items()]


def _interval(value: Estimate | None, digits: int, sign: str = "") -> str:
    if value is None:
        return _NOTHING
    return f"{value.mean:{sign}.{digits}f}" + ("" if value.margin is None else f" ± {value.margin:.{digits}f}")


def _verdict(comparison: Comparison | None) -> list[Value]:
    if comparison is None:
        return [_NOTHING] * 3
    detectable = _NOTHING if comparison.detectable is None else f"{comparison.detectable:.2f}"
    return [_interval(comparison.difference, 2, "+"), comparison.verdict or "one seed: no verdict", detectable]


def _seeds(entry: Entry) -> str:
    done, stale = len(entry.finished), any(progress.stale for _, progress in entry.runs)
    return (str(done) if done == len(entry.runs) else f"{done} of {len(entry.runs)}") + ", stale" * stale


def _fairness(findings: Findings) -> list[str]:
    """Whether the rows were given the same training."""
    untrained = [row for row in findings.rows if not row.cell.trains]
    trained = [row for row in findings.rows if row.cell.trains]
    budgets = {label(row.cell.settings, sorted(filter(is_budget, row.cell.settings))) for row in trained}
    notes = [f"{row.name} has nothing to train." for row in untrained]
    notes += [
        f"{row.name} first trains {stage} for as long again." for row in trained if (stage := row.cell.first_stage)
    ]
    if len(budgets) > 1:
        return ["Rows have their own recipes or budgets, so a difference may come from those.", *notes]
    return [
        *(f"All trained rows share one recipe, {row.cell.settings['recipe']}, and one budget." for row in trained[:1]),
        *notes,
    ]


def _scores(findings: Findings) -> Table:
    sets = findings.data_sets
    columns = [
        (data.name, heading) for data in sets for heading in (*(each.heading for each in MEASURES.values()), "seeds")
    ]
    rows = []
    for row in findings.rows:
        rows.append(_names(findings, row))
        for entry in row.entries.values():
            rows[-1] += [
                *(_interval(entry.pooled(metric), digits) for metric, (_, digits, *_) in MEASURES.items()),
                _seeds(entry),
            ]
    rows.append(["hazy input", *[""] * (len(findings.factors) - 1)])
    for data in sets:
        hazy = data.hazy_input or {}
        rows[-1] += [
            *(
                f"{hazy[metric]:.{digits}f}" if metric in hazy else _NOTHING
                for metric, (_, digits, *_) in MEASURES.items()
            ),
            "",
        ]
    notes = ["Means over seeds, with 95% intervals.", *_fairness(findings)]
    for data in sets:
        scored = "training images (a fit check, not a test)" if data.split == FIT_CHECK else "test images"
        protocol = f"{data.protocol} protocol ({PROTOCOLS[data.protocol].description})"
        notes.append(f"{data.name}: {data.split} split, {protocol}; {scored}: {data.images or 'none scored yet'}.")
    return Table("Scores", _heads(findings) + columns, rows, notes)


_VERDICT_HEADS: Sequence[str] = ("PSNR difference", "verdict", "detectable")


def _differences(findings: Findings) -> Table:
    baseline, *others = findings.rows
    columns = [(data.name, heading) for data in findings.data_sets for heading in _VERDICT_HEADS]
    rows = [
        _names(findings, row) + [value for entry in row.entries.values() for value in _verdict(entry.comparison)]
        for row in others
    ]
    return Table(f"Against the baseline, {baseline.name}", _heads(findings) + columns, rows, [sensitivity(findings)])


def sensitivity(findings: Findings) -> str:
    detectable = [each.detectable for each in findings.comparisons() if each.detectable is not None]
    if not detectable:
        return "A verdict needs at least two seeds that a row shares with the baseline."
    return (
        "Differences are in dB, paired by seed. The intervals and verdicts of this report's "
        f"{counted(findings.family, 'test')} hold together at 95% (Bonferroni). 'Detectable' is the smallest true "
        f"difference that a test would find 80% of the time; the least here is {min(detectable):.2f} dB. "
        "'No clear difference' does not rule out one below it."
    )


def _effects(findings: Findings) -> Table:
    columns = [(data.name, heading) for data in findings.data_sets for heading in _VERDICT_HEADS]
    found = {
        (f"{each.factor}: {each.level} against {each.reference}", each.data): each.comparison
        for each in findings.effects
    }
    rows: list[list[Value]] = [
        [name, *(value for data in findings.data_sets for value in _verdict(found.get((name, data.name))))]
        for name in dict.fromkeys(name for name, _ in found)
    ]
    return Table("Main effects", [("", "change"), *columns], rows, ["Each is averaged over all the other choices."])


def _costs(findings: Findings) -> Table:
    rows = [
        [*_names(findings, row), f"{row.parameters:,}", f"{row.macs / 1e9:.2f}", f"{row.latency_ms:.1f}"]
        for row in findings.rows
        if row.macs is not None
    ]
    columns = [("", heading) for heading in ("parameters", "GMAC", "latency, ms")]
    return Table(
        "Cost", _heads(findings) + columns, rows, [f"One 256x256 image in fp32, on {findings.latency_hardware}."]
    )


def _incomplete(findings: Findings) -> Table:
    rows: list[list[Value]] = [
        [row.name, data, str(cell.seed), progress.status + ", stale" * progress.stale, progress.error[:200]]
        for row in findings.rows
        for data, entry in row.entries.items()
        for cell, progress in entry.runs
        if progress.status != "finished" or progress.stale
    ]
    notes = ["A stale run was made with other network or loss code. It counts above once finished; the others do not."]
    columns = [("", heading) for heading in ("configuration", "data", "seed", "status", "error")]
    return Table("Unfinished, failed and stale cells", columns, rows, notes)
