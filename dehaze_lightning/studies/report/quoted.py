"""Figures from papers, read from a CSV file as a spreadsheet saves it.

Each line names a method. The test set of a figure is named in a column of its own, or in the figure's heading as in
`SOTS PSNR`, or on a line above the headings as in a paper's table.
"""

import csv
import io
import re
import unicodedata
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Self

from dehaze_lightning.errors import DataError
from dehaze_lightning.storage import read_saved_text
from dehaze_lightning.studies.report.findings import Findings, Row
from dehaze_lightning.terminal import say

_METHOD = ("method", "methods", "model", "models", "name", "network")
_SET = ("test", "testset", "set", "dataset", "data")
_SOURCE = ("source", "paper", "reference", "citation")
_BLANKS = ("", "na", "nan", "none", "null")  # as `_plain` leaves them, so a dash counts too
_EXAMPLE = "The headings should be like: method,test,psnr,ssim,source"


def _plain(text: str) -> str:
    """Only its letters and digits, so that `O-HAZE` is `o_haze` and `PSNR (dB) ↑` is `psnr`."""
    return re.sub(r"[\W_]|(?<![a-z])db(?![a-z])", "", unicodedata.normalize("NFKC", text).casefold())


@dataclass(frozen=True)
class _Sheet:
    headings: list[str]
    lines: dict[int, list[str]]  # by their numbers in the file

    @classmethod
    def read(cls, path: Path, measures: set[str]) -> Self:
        """The headings are on the first line that has a column of methods, whichever separator that takes."""
        text = read_saved_text(path)
        readers = (csv.reader(io.StringIO(text, newline=""), delimiter=each, skipinitialspace=True) for each in ",;\t|")
        try:
            tables = [[[" ".join(cell.split()) for cell in line] for line in reader] for reader in readers]
        except csv.Error as error:
            raise DataError(f"{path} is not a CSV file: {error}.") from error
        starts = [
            (number, -len(line), table)
            for table in tables
            for number, line in enumerate(table)
            if sum(map(bool, line)) > 1 and any(_plain(cell) in _METHOD for cell in line)
        ]
        if not starts:
            raise DataError(f"{path} has no column of methods. Save it as CSV. {_EXAMPLE}")
        start, _, table = min(starts)
        if any(_plain(cell) in measures for line in table[start + 1 : start + 2] for cell in line):
            start += 1  # The line of methods names the sets, and the next one the measures.
        above = table[start - 1] if start else []
        # A set's name covers the empty cells to its right. A title, in the first cell, names no set.
        sets = [next(filter(None, reversed(above[1 : place + 1])), "") for place in range(len(table[start]))]
        has_sets = not any(_plain(cell) in _SET for cell in table[start])
        headings = [
            f"{name} {heading}".strip() if has_sets and _plain(heading) in measures else heading or upper
            for heading, upper, name in zip_longest(table[start], above, sets, fillvalue="")
        ]
        while not headings[-1]:
            headings.pop()
        lines = enumerate(table[start + 1 :], start + 2)
        return cls(headings, {number: line for number, line in lines if line != table[start]})

    def cell(self, line: list[str], names: tuple[str, ...]) -> str:
        """Under the first of these headings that the sheet has."""
        found = (
            text
            for name in names
            for heading, text in zip(self.headings, line, strict=False)
            if _plain(heading) == name
        )
        return next(found, "")


def add_quoted(findings: Findings, path: Path) -> None:
    """A file may hold more sets and measures than the report has. Those are left out, and named."""
    measures = {_plain(name): key for key, each in findings.measures.items() for name in (key, each.heading)}
    sets = {_plain(data.name): data.name for data in findings.data_sets}
    meanings = {
        heading: (key, data)
        for measure, key in measures.items()
        for data in (*sets, "")
        for heading in (data + measure, measure + data)
    }
    sheet, left_out, quoted = _Sheet.read(path, set(measures)), [], 0
    for number, line in sheet.lines.items():
        where, name, named_set = f"{path}, line {number}", sheet.cell(line, _METHOD), sheet.cell(line, _SET)
        if any(line[len(sheet.headings) :]):
            raise DataError(f"{where} has more cells than there are headings. Put quotes around any with a comma.")
        for heading, text in zip(sheet.headings, line, strict=False):
            if _plain(heading) in (*_METHOD, *_SET, *_SOURCE) or _plain(text) in _BLANKS:
                continue
            measure, data = meanings.get(_plain(heading), ("", ""))
            if measure and not (data or named_set) and len(sets) > 1:
                raise DataError(f"{where} does not say which test set its figures are for. {_EXAMPLE}")
            data = data or _plain(named_set) or min(sets)
            if not measure or data not in sets:
                left_out.append(named_set if measure else heading)
                continue
            if not name:
                raise DataError(f"{where} has figures but no method.")
            value, row = _number(text, measure, f"{where}, {heading}"), _row(findings, name, sheet.cell(line, _SOURCE))
            if row.entries[sets[data]].quoted.setdefault(measure, value) != value:
                raise DataError(f"{where} gives {name} a second {heading} on {sets[data]}.")
            quoted += 1
    unused = ", ".join(dict.fromkeys(filter(None, left_out)))
    known = f"This report has the sets {', '.join(sets.values())} and the measures {', '.join(findings.measures)}."
    if not quoted:
        raise DataError(f"{path} has no figure to quote. It has: {unused or 'no numbers'}. {known}")
    if unused:
        say(f"Not quoted from {path}: {unused}. {known}")


def _number(text: str, measure: str, where: str) -> float:
    cleaned = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").strip("'\"")
    found = re.fullmatch(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d\d?)?)\s*(?:dB)?\s*(%)?", cleaned, re.IGNORECASE)
    if not found:
        raise DataError(f"{where}: '{text}' is not a number. Write it like 31.25, or leave the cell empty.")
    if measure == "mse" and re.fullmatch(r"[1-9]\d{0,2},\d{3}", found[1]):
        raise DataError(f"{where}: the comma in '{text}' could mark thousands or decimals. Write it without one.")
    value = round(float(found[1].replace(",", ".")) / (100 if found[2] else 1), 12)
    if (measure in ("ssim", "ssim_y") and abs(value) > 1) or (measure in ("psnr", "psnr_y") and not 1 < value < 200):
        raise DataError(f"{where}: {text} cannot be a value of {measure}. Check the columns' order and scale.")
    return value


def _row(findings: Findings, name: str, source: str) -> Row:
    """A method that is quoted for two sets has one row. It never shares one with a measured model."""
    row = next((row for row in findings.rows if row.source is not None and row.name == name), None)
    row = row or findings.add_row(Row(name, source=""))
    row.source = "; ".join(dict.fromkeys(filter(None, f"{row.source}; {source}".split("; "))))
    return row
