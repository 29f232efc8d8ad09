"""Printing tables for a terminal, Markdown and LaTeX. Whatever a name holds stays text in each."""

import re
from collections.abc import Sequence
from itertools import groupby

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from dehaze_lightning.studies.report.tables import Table, Value

_LATEX = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    '"': "''",
    "±": r"$\pm$",
}


def as_text(value: Value) -> str:
    """On one line, and with no control characters for a terminal to obey."""
    return ("✓" if value else "✗") if isinstance(value, bool) else re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", value)


def column_groups(table: Table) -> list[tuple[str, int]]:
    """Each data set's name and number of columns, or nothing if there is only one to name."""
    groups = [(name, len(list(columns))) for name, columns in groupby(name for name, _ in table.columns)]
    return groups if sum(bool(name) for name, _ in groups) > 1 else []


def _headings(table: Table, separator: str) -> list[str]:
    grouped = column_groups(table)
    return [
        separator.join(map(as_text, (data, name))) if data and grouped else as_text(name)
        for data, name in table.columns
    ]


def print_tables(tables: Sequence[Table], console: Console) -> None:
    for table in tables:
        shown = RichTable(box=box.SIMPLE_HEAD, show_edge=False)
        for heading in _headings(table, "\n"):
            shown.add_column(Text(heading), overflow="fold")
        for row in table.rows:
            shown.add_row(*(Text(as_text(value)) for value in row))
        notes = (Text(as_text(note), "dim") for note in table.notes)
        console.print(Text(f"\n{as_text(table.title)}", "bold"), shown, *notes, sep="\n")


def markdown(title: str, tables: Sequence[Table]) -> str:
    def escape(value: Value) -> str:
        return re.sub(r"[\\`*\[\]<>|&$~]|(?<!\w)_|_(?!\w)|__", lambda found: "\\" + "\\".join(found[0]), as_text(value))

    def line(values: Sequence[Value]) -> str:
        return f"| {' | '.join(map(escape, values))} |"

    blocks = [f"# {escape(title)}"]
    for table in tables:
        lines = [line(_headings(table, ": ")), "|" + "---|" * len(table.columns), *map(line, table.rows)]
        blocks += [f"## {escape(table.title)}", "\n".join(lines), *map(escape, table.notes)]
    return "\n\n".join(blocks) + "\n"


def latex(tables: Sequence[Table]) -> str:
    def escape(value: Value) -> str:
        if isinstance(value, bool):
            return r"\ding{51}" if value else r"\ding{55}"
        return "".join(_LATEX.get(character, character) for character in as_text(value))

    def line(cells: Sequence[str]) -> str:
        return " & ".join(cells) + r" \\"

    lines = [r"% Needs \usepackage{booktabs,pifont}"]
    for table in tables:
        groups = [rf"\multicolumn{{{width}}}{{c}}{{{escape(name)}}}" for name, width in column_groups(table)]
        alignment = "".join(
            "c" if data or isinstance(value, bool) else "l"
            for (data, _), value in zip(table.columns, table.rows[0], strict=True)
        )
        lines += [
            *(
                "",
                r"\begin{table*}",
                r"\centering",
                rf"\caption{{{escape(' '.join([f'{table.title}.', *table.notes]))}}}",
            ),
            *(rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", *([line(groups)] if groups else [])),
            *(line([escape(name) for _, name in table.columns]), r"\midrule"),
            *(line([escape(value) for value in row]) for row in table.rows),
            *(r"\bottomrule", r"\end{tabular}", r"\end{table*}"),
        ]
    return "\n".join(lines) + "\n"
