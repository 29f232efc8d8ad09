"""All that training would find in a data folder, as one document."""

from typing import Any

from dehaze_lightning.data.checks.accepting import Accept, how_to_insist
from dehaze_lightning.data.folders.survey import Location, survey_folder
from dehaze_lightning.data.splits import SplitRule, shared_scenes
from dehaze_lightning.errors import DataError


def audit_folder(location: Location, rule: SplitRule, accept: Accept = None) -> dict[str, Any]:
    survey = survey_folder(location, accept=accept)
    survey.notes += how_to_insist(survey.refused, "--")
    sizes = sorted({pair.size for pair in survey.pairs}, key=lambda size: size[0] * size[1])
    document: dict[str, Any] = {
        "layout": survey.layout,
        "pairs": len(survey.pairs),
        "scenes": len({pair.scene for pair in survey.pairs}),
        "sizes": [f"{width}x{height}" for height, width in sizes],
        "largest_crop": min(map(min, sizes), default=None),
        "leaks": [
            {part: first.name, other: second.name}
            for part, other in (("train", "test"), ("val", "test"), ("train", "val"))
            for first, second in shared_scenes(survey.parts[part], survey.parts[other])
        ],
        "faults": survey.faults,
        "ignored": [str(path) for path in survey.strays],
    }
    try:
        pair_set = survey.split(rule)
    except DataError as error:  # such data can still be scored
        return document | {"split": None, "splits": {}, "notes": [*survey.notes, str(error)]}
    return document | {"split": pair_set.split, "splits": pair_set.counts(), "notes": list(pair_set.notes)}
