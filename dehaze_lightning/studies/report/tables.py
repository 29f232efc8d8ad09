"""The findings as tables of text, which every format then prints in its own way."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from dehaze_lightning.errors import ConfigError
from dehaze_lightning.metrics.measures import Measure
from dehaze_lightning.studies.report import notes
from dehaze_lightning.studies.report.findings import DataSet, Entry, Findings, Row
from dehaze_lightning.studies.report.pooling import state_of
from dehaze_lightning.studies.statistics import Comparison, Estimate

NOTHING = "-"
# For each cost: its heading, and what its number is multiplied by to be shown.
COSTS = {"parameters": ("parameters", 1.0), "macs": ("GMAC", 1e-9), "latency_ms": ("latency, ms", 1.0)}


@dataclass(frozen=True)
class Marked:
    """Text that a format sets off from the rest."""

    text: str
    mark: str = ""  # best, second, better or worse
    remark: str = ""  # It follows the text, in smaller or fainter print.


Value = str | bool | Marked  # A bool is a tick or a cross.
_Line = tuple[list[Value], Mapping[str, Comparison]]  # what is compared, and its comparisons by measure


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: list[list[Value]]
    notes: list[str] = field(default_factory=list)
    is_detail: bool = False  # Other tables answer first, so a format may fold this one away.


@dataclass(frozen=True)
class Naming:
    """The first columns of a table, which say what each row is."""

    headings: list[str]
    of: Callable[[Row], list[Value]]


def by_name(name: Callable[[Row], str] = lambda row: row.label) -> Naming:
    return Naming(["model"], lambda row: [name(row)])


def by_choices(findings: Findings, spell: Callable[[str, str], str] = lambda _, level: level) -> Naming | None:
    """A column for each setting that varies. In a full grid, a choice between two options is a column of ticks."""
    if any(row.title or not row.levels for row in findings.rows):
        return None
    added = {
        key: {row.levels[key] for row in findings.rows} - {level} for key, level in findings.rows[0].levels.items()
    }
    ticked = {
        key: min(levels)
        for key, levels in added.items()
        if findings.is_factorial and len(levels) == 1 and "." not in key
    }
    return Naming(
        [spell(key, ticked[key]) if key in ticked else key for key in findings.factors],
        lambda row: [level == ticked[key] if key in ticked else spell(key, level) for key, level in row.levels.items()],
    )


def choose_columns(findings: Findings, typed: Sequence[str]) -> list[str]:
    """The keys of the measures and costs that `--columns` names, by key or by heading."""
    headings = {key: each.heading for key, each in findings.measures.items()} | {k: v[0] for k, v in COSTS.items()}
    known = {name.casefold(): key for key, heading in headings.items() for name in (heading, key)}
    known |= {"params": "parameters", "latency": "latency_ms"}
    wanted = [name for each in typed for name in each.replace(",", " ").split()]
    if unknown := [name for name in wanted if name.casefold() not in known]:
        raise ConfigError(
            f"There is no column {unknown[0]}. Choose from: {', '.join(headings)}. --test with --metric adds measures."
        )
    return list(dict.fromkeys(known[name.casefold()] for name in wanted))


def heading(measure: Measure) -> str:
    return measure.heading + {True: " ↑", False: " ↓", None: ""}[measure.higher_is_better]


def interval(value: Estimate | None, digits: int, sign: str = "") -> str:
    if value is None:
        return NOTHING
    return f"{value.mean:{sign}.{digits}f}" + ("" if value.margin is None else f" ± {value.margin:.{digits}f}")


def ranked(entries: Sequence[Entry], key: str, measure: Measure) -> list[Marked]:
    """Each entry's score, with the best and the second best marked. Scores that print alike share a place."""
    values = [entry.pooled(key) for entry in entries]
    running = [
        round(value.mean, measure.digits) if value and not entry.seen else None
        for value, entry in zip(values, entries, strict=True)
    ]
    contenders = [each for each in running if each is not None and measure.higher_is_better is not None]
    order = sorted(set(contenders), reverse=bool(measure.higher_is_better))
    marks = dict(zip(order, ("best", "second")[: len(contenders) - 1], strict=False))
    return [
        Marked(interval(value, measure.digits), "" if score is None else marks.get(score, ""))
        for value, score in zip(values, running, strict=True)
    ]


def cost(row: Row, key: str) -> str:
    value, digits = getattr(row, key), {"parameters": 0, "macs": 2, "latency_ms": 1}[key]
    return NOTHING if value is None else f"{value * COSTS[key][1]:,.{digits}f}"


def remarks(findings: Findings, row: Row, entry: Entry) -> str:
    said = {
        "baseline": row is findings.rows[0] and len(findings.rows) > 1,
        "quoted": row.source is not None,
        f"trained on {entry.seen} of the test images": entry.seen,
    }
    return ", ".join(text for text, applies in said.items() if applies)


def verdict(found: Comparison | None) -> Marked:
    if found is None:
        return Marked(NOTHING)
    return Marked(
        found.verdict or "one seed: no verdict", found.verdict if found.verdict in ("better", "worse") else ""
    )


@dataclass(frozen=True)
class Tables:
    findings: Findings
    naming: Naming
    columns: Sequence[str] = ()  # the measures and costs to show; by default, all

    def every(self) -> list[Table]:
        each_set = (table for data in self.findings.data_sets for table in (self.scores(data), *self.comparisons(data)))
        return [*each_set, *self.costs(), *self.problems()]

    def measures(self, data: DataSet) -> dict[str, Measure]:
        known, entries = self.findings.measures, [entry for _, entry in self.findings.on(data.name)]
        return {
            key: known[key]
            for key in self.columns or known
            if key in known and any(key in entry.quoted or entry.by_seed(key) for entry in entries)
        }

    def scores(self, data: DataSet) -> Table:
        shown, measures = self.findings.on(data.name), self.measures(data)
        columns = [ranked([entry for _, entry in shown], key, measure) for key, measure in measures.items()]
        rows: list[list[Value]] = [
            [*self._named(row, entry), *(column[place] for column in columns), _seeds(entry)]
            for place, (row, entry) in enumerate(shown)
        ]
        rows.append(["hazy input", *[""] * (len(self.naming.headings) - 1), *hazy_scores(data, measures), ""])
        said = ["Means over seeds, with 95% intervals.", notes.about_data(data), *data.notes]
        said += [*notes.about_training(self.findings), *notes.about_quotes(self.findings)]
        headings = [*self.naming.headings, *map(heading, measures.values()), "seeds"]
        return Table(f"Scores on {data.name}", headings, rows, said)

    def comparisons(self, data: DataSet) -> list[Table]:
        findings, measures = self.findings, self.measures(data)
        others = [(row, entry) for row, entry in findings.on(data.name) if row is not findings.rows[0] and entry.scored]
        against = f"Against the baseline{self._on(data)}"
        by_seeds = [
            (self._named(row, entry), entry.over_seeds) for row, entry in others if entry.runs and findings.rows[0].runs
        ]
        effects: list[_Line] = [([each.label], each.over_seeds) for each in findings.effects if each.data == data.name]
        by_images = [(self._named(row, entry), entry.over_images) for row, entry in others]
        secondary = {key: measure for key, measure in measures.items() if key != "psnr"}
        headings = self.naming.headings
        seeds_decide = all(entry.deciding and entry.deciding[1] == "seeds" for _, entry in others)
        of_effects = f"Main effects{self._on(data)}"
        tables = [
            _of_psnr(f"{against}, over seeds", headings, by_seeds, notes.about_seeds(findings, data.name)),
            _of_psnr(of_effects, ["change"], effects, ["Each is averaged over all the other choices."]),
            _of_measures(f"{against}, over seeds: other measures", headings, by_seeds, secondary, notes.OTHER_MEASURES),
            _of_measures(f"{of_effects}: other measures", ["change"], effects, secondary, notes.OTHER_MEASURES, True),
            _of_measures(
                f"{against}, over test images", headings, by_images, measures, notes.OVER_IMAGES, seeds_decide
            ),
        ]
        return [table for table in tables if table.rows]

    def costs(self) -> list[Table]:
        rows = [
            [*self.naming.of(row), *(cost(row, key) for key in COSTS)]
            for row in self.findings.rows
            if row.macs is not None
        ]
        headings = [*self.naming.headings, *(name for name, _ in COSTS.values())]
        note = f"One 256x256 image in fp32, on {self.findings.latency_hardware}."
        return [Table("Cost", headings, rows, [note])] if rows else []

    def problems(self) -> list[Table]:
        cells = {
            cell.id: [row.label, data, str(cell.seed), state_of((cell, progress)), progress.error[:1000]]
            for row in self.findings.rows
            for data, entry in reversed(row.entries.items())
            for cell, progress in entry.runs
            if state_of((cell, progress)) != "finished"
        }
        headings = ["configuration", "data", "seed", "status", "error"]
        tables = [
            Table(
                "Unfinished, failed and stale cells", headings, [[*each] for each in cells.values()], [notes.LEFT_OUT]
            ),
            Table("Damaged files", ["file", "cause and cure"], [[*each] for each in self.findings.damage.items()]),
        ]
        return [table for table in tables if table.rows]

    def _on(self, data: DataSet) -> str:
        return f" on {data.name}" * (len(self.findings.data_sets) > 1)

    def _named(self, row: Row, entry: Entry) -> list[Value]:
        *first, last = self.naming.of(row)
        remark = remarks(self.findings, row, entry)
        if not remark:
            return [*first, last]
        return [*first, Marked(tick(last) if isinstance(last, bool) else str(last), remark=remark)]


def _of_psnr(title: str, headings: list[str], lines: Sequence[_Line], said: Sequence[str]) -> Table:
    found = [comparisons.get("psnr") for _, comparisons in lines]
    rows: list[list[Value]] = [
        [
            *names,
            interval(each.difference if each else None, 2, "+"),
            verdict(each),
            NOTHING if each is None or each.detectable is None else f"{each.detectable:.2f}",
        ]
        for (names, _), each in zip(lines, found, strict=True)
    ]
    headings = [*headings, "PSNR difference", "verdict", "detectable"]
    return Table(title, headings, rows, [*said, notes.about_detectable(found)])


def tick(value: bool) -> str:
    return "✓" if value else "✗"


def hazy_scores(data: DataSet, measures: Mapping[str, Measure]) -> Iterator[str]:
    hazy = data.hazy_input or {}
    return (f"{hazy[key]:.{measure.digits}f}" if key in hazy else NOTHING for key, measure in measures.items())


def _seeds(entry: Entry) -> str:
    done = len(entry.scored)
    if not entry.runs:
        return NOTHING
    return (str(done) if done == len(entry.runs) else f"{done} of {len(entry.runs)}") + ", stale" * entry.is_stale


def _of_measures(
    title: str,
    headings: list[str],
    lines: Sequence[_Line],
    measures: Mapping[str, Measure],
    note: str,
    is_detail: bool = False,
) -> Table:
    """A difference and its verdict for each measure. Rows with no verdict at all are left out."""

    def judged(found: Comparison | None, measure: Measure) -> Value:
        if found is None or found.verdict is None:
            return interval(found.difference if found else None, measure.digits, "+")
        word = found.verdict if found.is_decided else "unclear"
        return Marked(interval(found.difference, measure.digits, "+"), verdict(found).mark, word)

    rows = [
        [*names, *(judged(comparisons.get(key), measure) for key, measure in measures.items())]
        for names, comparisons in lines
        if any(key in measures and each.verdict for key, each in comparisons.items())
    ]
    return Table(title, [*headings, *map(heading, measures.values())], rows, [note], is_detail)
