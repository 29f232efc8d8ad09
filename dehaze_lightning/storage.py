"""Writing files so that a crash leaves either the old contents or the new, never a mixture."""

import csv
import hashlib
import io
import json
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from platformdirs import user_cache_path

from dehaze_lightning.errors import Damaged, DehazeError

if TYPE_CHECKING:
    from torch import Tensor

# Stored in checkpoints, weights, config.yaml and result.json. Raising it needs a migration for each of them.
FORMAT_VERSION = 1


def check_format(version: object, source: Path) -> None:
    if version != FORMAT_VERSION:
        raise DehazeError(
            f"{source} has format version {version}, and this release reads {FORMAT_VERSION}. Upgrade dehaze-lightning."
        )


def digest(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def weights_digest(state: Mapping[str, "Tensor"]) -> str:
    import torch

    hashed = hashlib.sha256()
    for name in sorted(state):
        hashed.update(state[name].contiguous().flatten().view(torch.uint8).numpy().data)
    return hashed.hexdigest()[:16]


def cache_folder() -> Path:
    """Holds only what can be computed again."""
    return Path(os.environ.get("DEHAZE_CACHE_DIR") or user_cache_path("dehaze-lightning"))


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, because a rename is atomic only within one file system."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with temporary.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)


def remove_partial_files(folder: Path) -> None:
    """Clear what a killed process left in a folder that no one else is writing to."""
    name = f".{'?' * 32}.partial"
    for leftover in (*folder.glob(name), *folder.glob(f"*/{name}")):
        leftover.unlink()


def write_bytes(path: Path, data: bytes) -> None:
    with atomic_file(path) as file:
        file.write(data)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode("utf-8", "backslashreplace"))


def write_json(path: Path, document: Any) -> None:
    write_text(path, json.dumps(document, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_document(path: Path) -> dict[str, Any] | None:
    """One of our JSON files, or nothing if `path` is missing or is some other program's."""
    try:
        document = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValueError as error:
        raise Damaged(f"{path} is damaged: {error}.") from error
    if not isinstance(document, dict) or "format_version" not in document:
        return None
    check_format(document["format_version"], path)
    return document


def read_saved_text(path: Path) -> str:
    """A file as a spreadsheet saved it. What is valid UTF-8 is taken for that, and only other encodings are guessed."""
    from bs4.dammit import UnicodeDammit

    return UnicodeDammit(path.read_bytes(), user_encodings=["utf-8"]).unicode_markup or ""


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell for cell in row]
        for row in rows
    )
    return text.getvalue()
