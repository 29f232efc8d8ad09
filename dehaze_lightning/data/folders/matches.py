"""What names alone say of a data set, before any file is decoded."""

from dataclasses import dataclass, field
from pathlib import Path

from dehaze_lightning.data.folders.public_sets import PublicSet


@dataclass(frozen=True, slots=True)
class Match:
    hazy: Path
    clear: Path
    name: str  # the two files, as results show them
    clear_name: str
    part: str
    origin: str  # the two folders, or the list, that it was found in
    scene: str | None = None  # if a list names it


@dataclass
class Matches:
    layout: str
    public_set: PublicSet | None = None
    found: list[Match] = field(default_factory=list)
    unpaired: list[tuple[str | None, str]] = field(default_factory=list)  # each fault, after its part if that is known
    strays: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
