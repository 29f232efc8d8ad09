"""The public sets: how to recognise each, and which numbered scenes it customarily holds out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from dehaze_lightning.data.folders.names import words


@dataclass(frozen=True)
class PublicSet:
    title: str
    folder_pattern: str  # matched against a path's words, joined by spaces
    file_pattern: str | None = None
    val_scenes: range = range(0)
    test_scenes: range = range(0)
    sizes: str = ""  # for users to compare with their copy
    sia_tiles: int | None = None  # what the SIA-MT paper cuts each image into

    def admits(self, stems: Sequence[str]) -> bool:
        """A set with numbered scenes has no others, whatever a folder is called."""
        return not self.test_scenes or all(0 < _scene_number(stem) < self.test_scenes.stop for stem in stems)

    def customary_part(self, clear_stem: str) -> str:
        number = _scene_number(clear_stem)
        return "test" if number in self.test_scenes else "val" if number in self.val_scenes else "train"


PUBLIC_SETS = {
    "i_haze": PublicSet(
        "I-HAZE", "i ?haz[ey]", r"\d+_indoor_(hazy|gt)", range(26, 31), range(31, 36), "30 or 35 pairs", 64
    ),
    "o_haze": PublicSet("O-HAZE", "o ?haz[ey]", r"\d+_outdoor_(hazy|gt)", range(36, 41), range(41, 46), "45 pairs", 64),
    "nh_haze": PublicSet("NH-HAZE", "nh ?haz[ey]|(train|valid) nh", None, range(46, 51), range(51, 56), "55 pairs", 16),
    "dense_haze": PublicSet(
        "Dense-Haze", "dense ?haze|(train|valid) dense", None, range(46, 51), range(51, 56), "55 pairs"
    ),
    "haze4k": PublicSet("Haze4K", "haze 4 k", sizes="3,000 training and 1,000 test pairs"),
    "reside_6k": PublicSet("RESIDE-6K", "reside 6 k", sizes="6,000 training and 1,000 test pairs"),
    "reside_indoor": PublicSet(
        "RESIDE indoor",
        "its|nyuhaze 500|(sots|reside) in(door)?|(train|valid) indoor",
        sizes="13,990 ITS pairs (110,000 in an older release, which scores differently) and 500 SOTS pairs",
    ),
    "reside_outdoor": PublicSet(
        "RESIDE outdoor",
        "ots|(sots|reside) out(door)?|(train|valid) outdoor",
        sizes="313,950 OTS pairs (72,135 in a smaller release) and 500 SOTS pairs",
    ),
    "rshaze": PublicSet("RSHaze", "rs ?haze"),
}

# SOTS indoor's clear images have a 10-pixel border that its hazy images lack.
BORDERED_SIZE, TRIMMED_SIZE, BORDER = (480, 640), (460, 620), 10


def recognise(folder: PurePath, stems: Sequence[str]) -> str | None:
    """The set that these files' names point to or, failing that, the last one that their folder's path names."""
    for name, known in PUBLIC_SETS.items():
        if known.file_pattern and re.fullmatch(known.file_pattern, stems[0], re.IGNORECASE) and known.admits(stems):
            return name
    text = " ".join(words(folder))
    mentions = [
        (match.start(), name)
        for name, known in PUBLIC_SETS.items()
        for match in re.finditer(rf"\b({known.folder_pattern})\b", text)
        if known.admits(stems)
    ]
    return max(mentions)[1] if mentions else None


def _scene_number(stem: str) -> int:
    number = re.search(r"\d+", stem)
    return int(number[0]) if number else -1
