"""Failures that a user can cause and cure. The command line prints these without a traceback."""

import os
import sys
from collections.abc import Iterable
from difflib import get_close_matches
from typing import NoReturn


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


USER_ERRORS = (DehazeError, OSError)


def unknown_setting(key: str, known: Iterable[str]) -> str:
    if key in ("data.root", "data.hazy", "data.clear"):
        return f"Unknown setting {key}: this data does not take it. For pairs in a folder, add data=folder."
    close = get_close_matches(key.rpartition(".")[2], list(known), n=1)
    return f"Unknown setting {key}. " + (f"Did you mean {close[0]}?" if close else "`dehaze train --help` lists them.")


def describe_error(error: BaseException) -> str:
    return "\n".join([f"Error: {error}", *getattr(error, "__notes__", [])])


def exit_with(error: BaseException) -> NoReturn:
    if os.environ.get("DEHAZE_TRACEBACK"):
        raise error
    sys.exit(describe_error(error))
