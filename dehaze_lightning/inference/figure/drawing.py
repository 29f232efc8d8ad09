"""Drawing the figure. Lengths are in inches, and the origin is the top left corner."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import font_manager, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from dehaze_lightning.inference.figure.panels import Row
from dehaze_lightning.metrics.measures import Measure
from dehaze_lightning.storage import atomic_file

_COLUMN, _GAP, _LINE = 1.7, 0.04, 0.17
_FONT_POINTS, _LETTERS_A_LINE, _SCORES_A_LINE = 9, 22, 2
_BOX_COLOUR = "#e6194b"
# Matplotlib's own font has no Chinese, Japanese or Korean letters. Those of these fonts that are installed supply them.
_OTHER_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Zen Hei", "Microsoft YaHei", "PingFang SC")


def draw(rows: Sequence[Row], names: Sequence[str], measures: Mapping[str, Measure], path: Path) -> None:
    """Write a PDF or a PNG, by the suffix of `path`. `names` head the methods' columns."""
    installed = {font.name for font in font_manager.fontManager.ttflist}
    settings = {
        "font.family": ["DejaVu Sans", *(name for name in _OTHER_FONTS if name in installed)],
        "font.size": _FONT_POINTS,
        "text.parse_math": False,  # a name may hold $ signs
        "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    }
    is_pdf = path.suffix.lower() == ".pdf"
    with style.context(["default", settings]), atomic_file(path) as file:
        figure = _figure(rows, ["Hazy", *names, "Clear"], measures, is_pdf)
        figure.savefig(file, format="pdf" if is_pdf else "png", dpi=300, metadata={"CreationDate": None})


def _figure(rows: Sequence[Row], names: Sequence[str], measures: Mapping[str, Measure], is_pdf: bool) -> Figure:
    headings = [textwrap.fill(name, _LETTERS_A_LINE) for name in names]
    header = _LINE * max(heading.count("\n") + 1 for heading in headings) + _GAP
    caption = _LINE * -(-len(measures) // _SCORES_A_LINE) + 2 * _GAP
    sizes = [(_fitted(*row.pair.size[::-1], 1.5), _fitted(*row.box[2:], 1)) for row in rows]
    height = header + sum(whole[1] + close[1] + 2 * _GAP + caption for whole, close in sizes)
    figure = Figure(figsize=(len(names) * (_COLUMN + _GAP) + _GAP, height))
    for column, heading in enumerate(headings):
        centre, top = _GAP + column * (_COLUMN + _GAP) + _COLUMN / 2, header
        _text(figure, centre, top - _GAP, heading, va="bottom")
        for row, (whole, close) in zip(rows, sizes, strict=True):
            panel, (image_height, image_width) = row.panels[column], row.pair.size
            # A PDF keeps the pixels as they are. In a PNG the box is enlarged without smoothing.
            axes = _image(figure, panel.overview, centre, top, whole, "none" if is_pdf else "antialiased")
            left, upper, width, tall = np.divide(row.box, (image_width, image_height) * 2)
            _outline(axes, left, 1 - upper - tall, width, tall)
            top += whole[1] + _GAP
            _outline(_image(figure, panel.close_up, centre, top, close, "none" if is_pdf else "auto"), 0, 0, 1, 1)
            top += close[1] + _GAP
            _scores(figure, centre, top + _LINE - _GAP, row, column, measures)
            top += caption
    return figure


def _scores(
    figure: Figure, centre: float, baseline: float, row: Row, column: int, measures: Mapping[str, Measure]
) -> None:
    """Under the clear image stand the measures' names. Among several methods, the best value is bold."""
    scores, methods = row.panels[column].scores, row.panels[1:-1]
    for number, (key, measure) in enumerate(measures.items()):
        line, place = divmod(number, _SCORES_A_LINE)
        beside = min(_SCORES_A_LINE, len(measures) - line * _SCORES_A_LINE)
        x, y = centre + (place - (beside - 1) / 2) * _COLUMN * 0.48, baseline + line * _LINE
        if not scores:
            arrow = {True: "↑", False: "↓", None: ""}[measure.higher_is_better]
            _text(figure, x, y, measure.heading + arrow, size=min(_FONT_POINTS, 84 / (len(measure.heading) + 1)))
            continue
        shown = [round(each.scores[key], measure.digits) for each in methods if np.isfinite(each.scores[key])]
        is_ranked = column > 0 and len(set(shown)) > 1 and measure.higher_is_better is not None
        is_best = is_ranked and round(scores[key], measure.digits) == (max if measure.higher_is_better else min)(shown)
        _text(figure, x, y, f"{scores[key]:.{measure.digits}f}{measure.unit}", weight="bold" if is_best else "normal")


def _fitted(width: int, height: int, tallest: float) -> tuple[float, float]:
    """As wide as a column, unless that would make it more than `tallest` columns high."""
    scale = _COLUMN * min(1 / width, tallest / height)
    return width * scale, height * scale


def _text(figure: Figure, x: float, y: float, text: str, **look: Any) -> None:
    figure.text(x / figure.get_figwidth(), 1 - y / figure.get_figheight(), text, ha="center", **look)


def _image(
    figure: Figure, pixels: np.ndarray, centre: float, top: float, size: tuple[float, float], interpolation: str
) -> Axes:
    (width, height), (page_width, page_height) = size, figure.get_size_inches()
    corner = (centre - width / 2) / page_width, 1 - (top + height) / page_height
    axes = figure.add_axes((*corner, width / page_width, height / page_height))
    axes.imshow(pixels, interpolation=interpolation, aspect="auto")
    axes.set_axis_off()
    return axes


def _outline(axes: Axes, left: float, bottom: float, width: float, height: float) -> None:
    """A white line lies under the red one, so that the box also shows on red."""
    for colour, points in (("white", 1.5), (_BOX_COLOUR, 0.9)):
        look: dict[str, Any] = {"fill": False, "edgecolor": colour, "linewidth": points, "clip_on": False}
        axes.add_patch(Rectangle((left, bottom), width, height, transform=axes.transAxes, **look))
