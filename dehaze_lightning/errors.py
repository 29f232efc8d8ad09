"""Failures that a user can cause and cure. The command line prints these without a traceback."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class DehazeError(Exception):
    """The message names the cause and, where there is one, the cure."""


class ConfigError(DehazeError):
    """A setting is unknown, out of range or unusable with another."""


class DataError(DehazeError):
    """An image or a data folder cannot be used as it is."""


class WeightsError(DehazeError):
    """A model cannot be found or opened."""


class RunError(DehazeError):
    """A run cannot start or go on."""


class Diverged(RunError):
    """A loss term, a weight or an output is infinite or not a number."""


class Pruned(RunError):
    """A search's trial was stopped, because it is far behind the others."""


class Damaged(WeightsError, RunError):
    """One of our own files is cut short or has been altered."""


def unknown_setting(key: str, known: Iterable[str]) -> str:
    if key in ("data.root", "data.hazy", "data.clear"):
        return f"Unknown setting {key}: this data does not take it. For pairs in a folder, add data=folder."
    close = get_close_matches(key.rpartition(".")[2], list(known), n=1)
    return f"Unknown setting {key}. " + (f"Did you mean {close[0]}?" if close else "`dehaze train --help` lists them.")


def explain(error: BaseException) -> str | None:
    """The message for a failure that a user can cure, and nothing for any other."""
    is_torchs = isinstance(error, RuntimeError) and re.search("can't allocate memory|out of memory", str(error))
    if is_torchs or isinstance(error, MemoryError):
        return "Error: Out of memory. Use a smaller model, data.batch_size or data.crop; or for large images, --tile."
    if isinstance(error, DehazeError | OSError):
        return "\n".join([f"Error: {error}", *getattr(error, "__notes__", [])])
    return None


@contextmanager
def exit_on_user_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if os.environ.get("DEHAZE_TRACEBACK") or (message := explain(error)) is None:
            raise
        sys.exit(message)
