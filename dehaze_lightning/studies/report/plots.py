"""Training curves, and quality against cost, as SVG."""

import io
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import cycle, product
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from dehaze_lightning.studies.report.findings import Entry, Findings, Row
from dehaze_lightning.studies.report.formats import as_text
from dehaze_lightning.training.metrics_file import read_column
from dehaze_lightning.training.run_folder import RunFolder

MAX_PLOTTED_ROWS = 30
# Names are text and not formulas; the browser draws them, so any script works; and the file is repeatable.
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "0",
    "axes.grid": True,
    "grid.alpha": 0.3,
}


def plots(findings: Findings, data: str) -> dict[str, bytes]:
    rows = [row for row in findings.rows if row.entries[data].runs][:MAX_PLOTTED_ROWS]
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        return {"curves": _render(_curves(rows, data), rows), "cost": _render(_cost(rows, data), rows)}


def _styled(rows: Sequence[Row]) -> Iterator[tuple[Row, str, str]]:
    for row, (marker, colour) in zip(rows, cycle(product("os^", range(10)))):
        yield row, f"C{colour}", marker


def _curves(rows: Sequence[Row], data: str) -> Figure:
    figure = Figure(layout="constrained")
    for axes, (column, title) in zip(
        figure.subplots(1, 2),
        (("val/psnr", "validation PSNR, dB"), ("train/loss", "training loss, each row's own")),
        strict=True,
    ):
        for row, colour, marker in _styled(rows):
            steps, low, mean, high = _over_seeds(row.entries[data], column)
            axes.plot(steps, mean, color=colour, marker=marker if len(steps) < 30 else None, markersize=4)
            axes.fill_between(steps, low, high, color=colour, alpha=0.15, linewidth=0)
        axes.set(xlabel="step", ylabel=title)
    return figure


def _over_seeds(entry: Entry, column: str) -> np.ndarray:
    """Rows of step, least, mean and greatest, thinned to a few hundred points."""
    values = defaultdict(list)
    for cell, _ in entry.runs:
        for step, value in read_column(RunFolder(cell.folder).metrics, column).items():
            values[step].append(value)
    points = np.array(
        [(step, min(each), sum(each) / len(each), max(each)) for step, each in sorted(values.items())]
    ).reshape(-1, 4)
    return np.array(
        [block.mean(0) for block in np.array_split(points, min(len(points), 300))] if len(points) else points
    ).T


def _cost(rows: Sequence[Row], data: str) -> Figure:
    figure = Figure(layout="constrained")
    panels = (
        ("macs", 1e-9, "GMAC at 256x256"),
        ("parameters", 1e-6, "million parameters"),
        ("latency_ms", 1, "latency, ms"),
    )
    for axes, (name, unit, title) in zip(figure.subplots(1, 3, sharey=True), panels, strict=True):
        for row, colour, marker in _styled(rows):
            if (psnr := row.entries[data].pooled("psnr")) and (cost := getattr(row, name)) is not None:
                axes.errorbar(cost * unit, psnr.mean, psnr.margin, color=colour, marker=marker, capsize=3, alpha=0.85)
        axes.set(xlabel=title, xlim=(0, 1.05 * axes.get_xlim()[1]))
    figure.axes[0].set_ylabel("test PSNR, dB")
    return figure


def _render(figure: Figure, rows: Sequence[Row]) -> bytes:
    handles = [Line2D([], [], color=colour, marker=marker) for _, colour, marker in _styled(rows)]
    figure.legend(handles, [as_text(row.name)[:80] for row in rows], loc="outside lower center", ncols=2, frameon=False)
    figure.set_size_inches(11, 3.8 + 0.11 * len(rows))
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()
