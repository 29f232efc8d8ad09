"""The report as one HTML file that needs no other, and no network."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from dehaze_lightning.studies.report.formats import as_text, column_groups
from dehaze_lightning.studies.report.galleries import Gallery
from dehaze_lightning.studies.report.tables import Table


@dataclass(frozen=True)
class Section:
    """What is shown of one data set."""

    data: str
    plots: dict[str, bytes]
    scored: Sequence[Gallery]
    photos: Sequence[Gallery]


def html(title: str, tables: Sequence[Table], sections: Sequence[Section]) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"text": as_text, "groups": column_groups, "embedded": _embedded, "encoded": _encoded}
    return environment.get_template("page.html.jinja").render(title=title, tables=tables, sections=sections)


def _embedded(contents: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(contents).decode()}"


def _encoded(image: np.ndarray, kind: str) -> str:
    options = [cv2.IMWRITE_JPEG_QUALITY, 90] if kind == "jpeg" else []
    return _embedded(cv2.imencode(f".{kind}", image[..., ::-1], options)[1].tobytes(), kind)
