"""The report as one HTML file that needs no other and no network, and its plots as SVG files."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from dehaze_lightning.studies.report import plots
from dehaze_lightning.studies.report.conclusion import conclusion
from dehaze_lightning.studies.report.findings import DataSet
from dehaze_lightning.studies.report.formats import as_text
from dehaze_lightning.studies.report.galleries import MAX_PICTURED_ROWS, Gallery, scored_galleries
from dehaze_lightning.studies.report.tables import Table, Tables


@dataclass(frozen=True)
class Section:
    """What is shown of one test set."""

    data: str
    rows: int
    conclusion: list[str]
    tables: list[Table]
    forest: plots.Lanes
    cost: plots.Lanes
    curves: dict[str, list[plots.Curve]]
    shows_curves: bool  # The page shows them once, however many sets the same runs were scored on.
    scored: list[Gallery]


def sections(maker: Tables) -> list[Section]:
    """This reads the runs' curves and pictures, and so may add to the damage that the findings list."""
    findings = maker.findings
    drawn: dict[tuple[str, ...], dict[str, list[plots.Curve]]] = {}

    def section(data: DataSet) -> Section:
        shown = findings.on(data.name)
        runs = tuple(cell.id for _, entry in shown for cell, _ in entry.runs)
        if is_first := runs not in drawn:
            drawn[runs] = plots.curves(findings, data.name)
        return Section(
            data.name,
            len(shown),
            conclusion(findings, data),
            [maker.scores(data), *maker.comparisons(data)],
            plots.forest(findings, data.name),
            plots.cost(findings, data.name),
            drawn[runs],
            is_first,
            scored_galleries(findings, data.name),
        )

    return [section(data) for data in findings.data_sets]


def html(maker: Tables, shown: Sequence[Section], photos: Sequence[Gallery]) -> str:
    findings = maker.findings
    return (
        _environment()
        .get_template("page.html.jinja")
        .render(
            title=findings.name,
            baseline=findings.rows[0].label,
            sections=shown,
            photos=photos,
            costs=maker.costs(),
            problems=maker.problems(),
            max_curves=plots.MAX_CURVES,
            max_pictured=MAX_PICTURED_ROWS,
        )
    )


def plot_files(section: Section) -> dict[str, str]:
    draw: Any = _environment().get_template("plots.svg.jinja").module
    return {
        "forest": draw.lanes_file(section.forest),
        "cost": draw.lanes_file(section.cost),
        "curves": draw.curves_file(section.curves),
    }


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["text"] = as_text
    return environment
