"""Finding the photographs and videos that a command was given, and accounting for every other file."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from dehaze_lightning.images.files import is_image_name, walk
from dehaze_lightning.images.formats import family_of
from dehaze_lightning.images.video import Stream, holds_video, is_video_name

Source = Path | Stream

_RAW_SUFFIXES = (".dng", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".raf", ".orf", ".rw2", ".pef", ".srw", ".gpr")
_UNREAD_SUFFIXES = (".raw", ".3fr", ".iiq", ".x3f", ".jxl", ".jp2", ".psd", ".exr", ".hdr", ".tga", ".braw", ".r3d")
# What operating systems leave in folders, and our own unfinished files.
_LITTER = re.compile(r"\._.*|\.DS_Store|Thumbs\.db|desktop\.ini|__MACOSX|@eaDir|\.[0-9a-f]{32}\.partial")


@dataclass
class Sources:
    # Each source, with the name of the folder that it was found in and its path below that.
    found: dict[Source, tuple[str, Path]] = field(default_factory=dict)
    skipped: list[Path] = field(default_factory=list)  # hidden, or neither a photograph nor a video
    faults: list[str] = field(default_factory=list)  # what was asked for and cannot be read


def find_sources(inputs: Sequence[str], out: Path | None = None) -> Sources:
    """Folders are searched at any depth, but `out` is not entered."""
    sources = Sources()
    for number, text in enumerate(inputs, 1):
        path = Path(text).expanduser()
        if stream := Stream.named_by(text):
            sources.found[stream] = str(number), Path(str(stream).replace(":", "_") + ".mkv")
        elif path.is_dir():
            _search(path, out and out.resolve(), sources)
        elif not path.exists():
            sources.faults.append(f"{path} does not exist.")
        elif fault := _unread(path):
            sources.faults.append(fault)
        else:
            sources.found.setdefault(path, (path.parent.resolve().name, Path(path.name)))
    # One file may have been given twice under two spellings, such as by itself and within its folder.
    first: dict[Source, Source] = {}
    for source in sources.found:
        first.setdefault(source.parent.resolve() / source.name if isinstance(source, Path) else source, source)
    sources.found = {source: sources.found[source] for source in first.values()}
    return sources


def is_video(source: Source) -> bool:
    if isinstance(source, Stream) or is_video_name(source.name) or source.is_fifo():
        return True
    return not is_image_name(source.name) and not _holds_image(source) and holds_video(source)


def _search(root: Path, out: Path | None, sources: Sources) -> None:
    def is_closed(folder: Path) -> bool:
        if closed := not os.access(folder, os.R_OK | os.X_OK):
            sources.faults.append(f"{folder} cannot be read: Permission denied")
        return closed

    label, count = root.resolve().name, 0
    for folder, names in () if is_closed(root) else walk(root, lambda each: each.resolve() == out or is_closed(each)):
        hidden = [each for each in sorted(folder.glob(".*")) if each.is_dir() and each.resolve() != out]
        for path in (*(folder / name for name in names), *hidden):
            if _LITTER.fullmatch(path.name):
                continue
            if path.name.startswith("."):
                sources.skipped.append(path)
            elif fault := _unread(path):
                sources.faults.append(fault)
            elif _is_footage_or_photograph(path):
                sources.found[path], count = (label, path.relative_to(root)), count + 1
            else:
                sources.skipped.append(path)
    if not count:
        sources.faults.append(f"{root} holds no images or videos.")


def _is_footage_or_photograph(path: Path) -> bool:
    if is_image_name(path.name) or is_video_name(path.name):
        return True
    return path.is_file() and (_holds_image(path) or holds_video(path))


def _holds_image(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return family_of(file.read(16)) is not None
    return False


def _unread(path: Path) -> str | None:
    if path.suffix.lower() in _RAW_SUFFIXES:
        return f"{path} is a camera's raw file, which is not read. Develop it to TIFF or JPEG first."
    if path.suffix.lower() in _UNREAD_SUFFIXES:
        return f"{path} is in a format that is not read. Convert it first."
    return None
