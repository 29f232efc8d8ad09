"""Printing tables for a terminal and as Markdown. Whatever a name holds stays text in each."""

import re
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from dehaze_lightning.studies.report.tables import Marked, Table, Value, tick

_STYLES = {"best": "bold", "second": "underline", "better": "bold green", "worse": "bold red", "": ""}
_IN_ASCII = str.maketrans({"✓": "yes", "✗": "no", "±": "+/-", "↑": "(high is good)", "↓": "(low is good)"})


def as_text(value: Value) -> str:
    """On one line, and with no control characters for a terminal to obey."""
    if isinstance(value, Marked):
        return as_text(value.text + f" ({value.remark})" * bool(value.remark))
    return tick(value) if isinstance(value, bool) else re.sub(r"[\x00-\x1f\x7f-\x9f\ufffe\uffff]", " ", value)


def print_report(tables: Sequence[Table], conclusions: Sequence[str], console: Console) -> None:
    """The conclusions come last, where they stay in sight. A note that several tables share is printed once."""

    def text(value: Value, style: str = "") -> Text:
        plain = as_text(value) if console.encoding.startswith("utf") else as_text(value).translate(_IN_ASCII)
        plain = plain.encode(console.encoding, "backslashreplace").decode(console.encoding)
        return Text(plain, _STYLES[value.mark] if isinstance(value, Marked) else style)

    printed: set[str] = set()
    for table in tables:
        shown = RichTable(box=box.SIMPLE_HEAD, show_edge=False)
        for heading in table.columns:
            shown.add_column(text(heading), overflow="fold")
        for row in table.rows:
            shown.add_row(*map(text, row))
        notes = [text(note, "dim") for note in table.notes if note not in printed]
        printed.update(table.notes)
        console.print("", text(table.title, "bold"), shown, *notes, sep="\n")
    console.print("", *(text(each, "bold") for each in conclusions), sep="\n")


def markdown(title: str, tables: Sequence[Table], conclusions: Sequence[str] = ()) -> str:
    def escape(value: Value) -> str:
        special = r"[\\`*\[\]<>|&$~#]|(?<!\w)_|_(?!\w)|__"
        plain = re.sub(special, lambda found: "\\" + "\\".join(found[0]), as_text(value))
        stress = {"best": "**", "second": "*"}.get(value.mark, "") if isinstance(value, Marked) else ""
        return stress + plain + stress

    def paragraph(text: str) -> str:
        """A name at the start must not begin a list."""
        return re.sub(r"^(\d*)([-+.)])", r"\1\\\2", escape(text).lstrip())

    def line(values: Sequence[Value]) -> str:
        return f"| {' | '.join(map(escape, values))} |"

    blocks = [f"# {escape(title)}", *map(paragraph, conclusions)]
    for table in tables:
        lines = [line(table.columns), "|" + "---|" * len(table.columns), *map(line, table.rows)]
        blocks += [f"## {escape(table.title)}", "\n".join(lines), *map(paragraph, table.notes)]
    return "\n\n".join(blocks) + "\n"
