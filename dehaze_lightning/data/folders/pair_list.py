"""Pairs that a CSV file lists, one to a row, as a spreadsheet saves it."""

import csv
import io
import os
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from dehaze_lightning.data.folders.matches import Match, Matches
from dehaze_lightning.data.folders.names import ALL_ROLES, folder_role, named_part, words
from dehaze_lightning.data.folders.public_sets import PublicSet
from dehaze_lightning.errors import DataError
from dehaze_lightning.storage import read_saved_text

_SUFFIXES = (".csv", ".tsv", ".txt")
_SEPARATORS = ",;\t|"
_FILLERS = ("path", "paths", "file", "files", "filename", "name", "id")
_OTHER_HEADINGS = {"split": "split", "part": "split", "subset": "split", "scene": "scene"}


def read_pair_list(path: Path, headings: tuple[str, str] | None, known: PublicSet | None) -> Matches:
    """`headings` names the hazy and the clear column, if they have other names. Paths are relative to the file."""
    if path.suffix.lower() not in _SUFFIXES:
        raise DataError(f"{path} is neither a folder nor a CSV file. Save a spreadsheet of pairs as CSV.")
    matches = Matches(f"the pairs listed in {path.name}", known)
    folder = Path(os.path.abspath(path.parent))  # noqa: PTH100 (removes `..` without following links)
    listed: list[tuple[Path, Path, str, str | None]] = []
    first_lines: dict[Path, int] = {}
    for line, row in _rows(path, headings):
        part = named_part(row.get("split", ""))
        if row.get("split") and not part:
            raise DataError(f"{path}, line {line}: the split is '{row['split']}', and must be train, val or test.")
        if not (row["hazy"] and row["clear"]):
            matches.unpaired.append((part, f"{path}, line {line} has no {'clear' if row['hazy'] else 'hazy'} image"))
            continue
        hazy, clear = _file(folder, row["hazy"]), _file(folder, row["clear"])
        if missing := [str(file) for file in (hazy, clear) if not file.is_file()]:
            matches.unpaired.append((part, f"{path}, line {line}: there is no file {' or '.join(missing)}"))
        elif (first := first_lines.setdefault(hazy, line)) != line:
            matches.unpaired.append((part, f"{path}, line {line} repeats {hazy} from line {first}"))
        else:
            part = part or (known.customary_part(clear.stem) if known else "train")
            listed.append((hazy, clear, part, row.get("scene") or None))
    if not listed and not matches.unpaired:
        raise DataError(f"{path} lists no pairs.")
    # In the order that a folder is read in, so that sorting the spreadsheet changes neither a run nor its id.
    listed.sort(key=lambda row: (row[0].parts[:-1], row[0].name))
    # Files are named from the list's folder or, if some lie outside it, from the folder that holds them all.
    folders = {folder.parts, *(file.parts[:-1] for row in listed for file in row[:2])}
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*folders, strict=False))))
    for hazy, clear, part, scene in listed:
        name, clear_name = ("/".join(file.parts[max(shared, 1) :]) for file in (hazy, clear))
        matches.found.append(Match(hazy, clear, name, clear_name, part, path.name, scene))
    return matches


def _rows(path: Path, headings: tuple[str, str] | None) -> Iterator[tuple[int, dict[str, str]]]:
    """The cells under the known headings, with their line. Titles above the headings and blank rows are passed over."""
    text = read_saved_text(path)
    for separator in _SEPARATORS:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        try:
            columns = next(filter(None, (_columns(row, headings, path) for row in reader)), None)
            rows = [(reader.line_num, row) for row in reader]
        except csv.Error:  # such as a quotation mark that is open under this separator
            continue
        if columns:
            for line, row in rows:
                cells = {name: row[place].strip() if place < len(row) else "" for name, place in columns.items()}
                if (cells["hazy"] or cells["clear"]) and not _columns(row, headings, None):
                    yield line, cells
            return
    hazy, clear = headings or ("hazy", "clear")
    raise DataError(
        f"{path} needs a row of headings with the columns {hazy} and {clear}; split and scene are optional. "
        "Other columns can be named: data.hazy and data.clear for train, --hazy and --clear for eval and audit."
    )


def _columns(row: Sequence[str], headings: tuple[str, str] | None, path: Path | None) -> dict[str, int] | None:
    """Where each known column is, if this is the row of headings."""
    if any("/" in cell or "\\" in cell for cell in row) and not path:
        return None
    found: dict[str, list[tuple[bool, int]]] = {}
    for place, cell in enumerate(row):
        if meaning := _meaning(cell, headings):
            found.setdefault(meaning, []).append((words(cell) != [meaning], place))
    if not {"hazy", "clear"} <= set(found):
        return None
    for meaning, places in found.items():
        places.sort()  # a heading of exactly this word comes before others that mean the same
        if path and len(places) > 1 and places[0][0] == places[1][0]:
            rivals = " and ".join(row[place].strip() for _, place in places)
            raise DataError(f"{path} has more than one {meaning} column: {rivals}. Rename all but one.")
    return {meaning: places[0][1] for meaning, places in found.items()}


def _meaning(cell: str, headings: tuple[str, str] | None) -> str | None:
    text = " ".join(word for word in words(cell) if word not in _FILLERS)
    if headings:
        named = dict(zip(map(tuple, map(words, headings)), ("hazy", "clear"), strict=True))
        return named.get(tuple(words(cell))) or _OTHER_HEADINGS.get(text)
    role, rest = folder_role(text, ALL_ROLES) or (None, "")
    return role if role and not rest else _OTHER_HEADINGS.get(text)


def _file(folder: Path, cell: str) -> Path:
    """Windows writes backslashes, and its "Copy as path" adds quotation marks. macOS may decompose a name's accents."""
    text = cell.strip('"').replace("\\", "/")
    forms = dict.fromkeys((text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)))
    files = [Path(os.path.normpath(folder / os.path.expanduser(form))) for form in forms]  # noqa: PTH111 (never raises)
    return next((file for file in files if len(files) > 1 and file.exists()), files[0])
