"""Stored studies with chosen scores, for testing reports without training."""

import json
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np

from benchmarks.stored_studies import write_scores, write_study
from dehaze_lightning.studies.study import Study

STORED = Path(__file__).parents[1] / "stored" / "1"
TWO_BY_TWO = [
    ({"attention": "none", "loss": "l1"}, [20.0, 20.3, 20.1]),
    ({"attention": "none", "loss": "fusion"}, [21.43, 21.83, 21.55]),
    ({"attention": "ca", "loss": "l1"}, [20.03, 20.28, 20.14]),
    ({"attention": "ca", "loss": "fusion"}, [21.46, 21.77, 21.64]),
]


def made_up(rows=TWO_BY_TWO, folder="study", **sizes):
    return write_study(Path(folder), Study.open([STORED / "study"]).cells[0], rows, **sizes)


def edit_result(cell, **changes):
    file = cell.folder / "result.json"
    file.write_text(json.dumps(json.loads(file.read_bytes()) | changes))


def add_test_set(cell, name, fingerprint, gain):
    """As `data.test_root` does. The run scores `gain` dB more on it than on its own test part."""
    result, folder = json.loads((cell.folder / "result.json").read_bytes()), f"test_sets/{fingerprint}"
    shutil.copytree(cell.folder / "samples", cell.folder / folder / "samples")
    scores = write_scores(
        cell.folder / folder / "scores.csv", result["test"]["psnr"] + gain, 4, np.random.default_rng(0)
    )
    summary = result["test"] | scores | {"fingerprint": fingerprint, "notes": [], "root": name, "folder": folder}
    edit_result(cell, test_sets=result.get("test_sets", {}) | {name: summary})


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.sources, self.text = [], [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href", "data-whole")]

    def handle_data(self, data):
        self.text.append(data)
