"""The tables as LaTeX. The first is laid out as papers print it, with all the test sets side by side."""

import re
from collections.abc import Sequence
from dataclasses import replace

from dehaze_lightning.metrics.measures import MEASURES
from dehaze_lightning.studies.report import notes, tables
from dehaze_lightning.studies.report.findings import Findings
from dehaze_lightning.studies.report.formats import as_text
from dehaze_lightning.studies.report.paper_names import paper_name, paper_title
from dehaze_lightning.studies.report.tables import COSTS, Marked, Tables, Value

_ESCAPES = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    '"': "''",
    "±": r"$\pm$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "✓": r"\ding{51}",
    "✗": r"\ding{55}",
}
_STRESS = {"best": "textbf", "second": "underline"}
_QUOTED, _SEEN = r"$^\dagger$", r"$^\ddagger$"


def latex(findings: Findings, columns: Sequence[str] = ()) -> str:
    """By default the measures are PSNR, SSIM, and any that were asked for beyond the usual ones."""
    columns = columns or ["psnr", "ssim", *(key for key in findings.measures if key not in MEASURES)]
    maker = Tables(findings, tables.by_choices(findings, paper_name) or tables.by_name(paper_title), columns)
    lines = [r"% Needs \usepackage{booktabs,pifont}. With graphicx, a table that is too wide shrinks to fit."]
    lines += _main_table(maker)
    baseline = findings.rows[0]
    for table in (*(each for data in findings.data_sets for each in maker.comparisons(data)), *maker.costs()):
        if table.is_detail:
            continue
        body = [_line(table.columns), r"\midrule", *map(_line, table.rows)]
        caption = " ".join([f"{table.title}.", *table.notes])
        caption = caption.replace(f"baseline is {baseline.label}.", f"baseline is {paper_title(baseline)}.")
        lines += _floating(escape(caption), table.rows[0], body)
    return "\n".join(lines) + "\n"


def escape(value: Value) -> str:
    text = "".join(_ESCAPES.get(character, character) for character in as_text(value))
    return re.sub(r"^-(?=\d+\.\d)", "$-$", re.sub("-(?=-)", "-{}", text))


def _score(value: Marked) -> str:
    mean, _, margin = value.text.partition(" ± ")
    stressed = rf"\{_STRESS[value.mark]}{{{escape(mean)}}}" if value.mark else escape(mean)
    return stressed + rf"\,{{\scriptsize$\pm${margin}}}" * bool(margin)


def _line(values: Sequence[Value]) -> str:
    return _joined([escape(value) for value in values])


def _joined(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _main_table(maker: Tables) -> list[str]:
    findings, naming = maker.findings, maker.naming
    headings = [escape(name) for name in naming.headings]
    rows = [[escape(value) for value in naming.of(row)] for row in findings.rows]
    for cells, row in zip(rows, findings.rows, strict=True):
        cells[-1] += _QUOTED * (row.source is not None)
    hazy = ["hazy input", *[""] * (len(headings) - 1)]
    groups, rules = [""] * len(headings), ""
    for data in findings.data_sets:
        measures, entries = maker.measures(data), [row.entries[data.name] for row in findings.rows]
        if measures:
            groups.append(rf"\multicolumn{{{len(measures)}}}{{c}}{{{escape(data.name)}}}")
            rules += rf"\cmidrule(lr){{{len(headings) + 1}-{len(headings) + len(measures)}}}"
        hazy += map(escape, tables.hazy_scores(data, measures))
        for key, measure in measures.items():
            headings.append(escape(tables.heading(measure)))
            for cells, score, entry in zip(rows, tables.ranked(entries, key, measure), entries, strict=True):
                cells.append(_score(score) + _SEEN * bool(entry.seen))
    for key in (key for key in maker.columns if key in COSTS):
        headings.append(escape(COSTS[key][0]))
        hazy.append("")
        for cells, row in zip(rows, findings.rows, strict=True):
            cells.append(tables.cost(row, key))
    body = [_joined(groups), rules, _joined(headings), r"\midrule", *map(_joined, rows), r"\midrule", _joined(hazy)]
    first = [*naming.of(findings.rows[0]), *[tables.NOTHING] * (len(headings) - len(naming.headings))]
    return _floating(_caption(findings), first, body)


def _caption(findings: Findings) -> str:
    entries = [entry for row in findings.rows for entry in row.entries.values()]
    said = [r"The best is in \textbf{bold} and the second best is \underline{underlined}."]
    if seeds := sorted({len(entry.scored) for entry in entries if entry.runs and entry.scored}):
        span = str(seeds[0]) if len(seeds) == 1 else f"{seeds[0]} to {seeds[-1]}"
        said += [rf"Runs are means over {span} seeds, with 95\% intervals."] * (seeds[-1] > 1)
    said += [escape(notes.about_data(replace(data, scenes=None))) for data in findings.data_sets]
    said += map(escape, notes.about_training(findings))
    said += [_QUOTED + escape(note) for note in notes.about_quotes(findings)]
    if any(entry.seen for entry in entries):
        said.append(f"{_SEEN}Trained on some of these test images, and not ranked.")
    if any(entry.is_stale for entry in entries):
        said.append("Some runs were made with code that has changed since.")
    return " ".join(said)


def _floating(caption: str, first_row: Sequence[Value], body: Sequence[str]) -> list[str]:
    """Words are set to the left, and ticks and numbers in the middle."""
    alignment = "".join("c" if re.match(r"[-+\d✓✗]", as_text(value)) else "l" for value in first_row)
    return [
        *("", r"\begin{table*}", r"\centering\small", rf"\caption{{{caption}}}"),
        *(r"\providecommand{\resizebox}[3]{#3}", rf"\sbox0{{\begin{{tabular}}{{{alignment}}}", r"\toprule"),
        *body,
        *(r"\bottomrule", r"\end{tabular}}"),
        *(r"\ifdim\wd0>\linewidth\resizebox{\linewidth}{!}{\usebox0}\else\usebox0\fi", r"\end{table*}"),
    ]
