"""Letting Hydra overrides hold paths and names as people type them."""

import os
import re
from collections.abc import Sequence

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import OverrideParseException

from dehaze_lightning.config.composing import literal, quoted
from dehaze_lightning.config.paths import PATH_KEYS

_INSTEAD_OF_NULL = {"logger": "csv", **dict.fromkeys(("callbacks", "metrics", "scheduler", "augment"), "none")}


def quote_arguments(arguments: Sequence[str]) -> list[str]:
    """Quote the values that Hydra would misread or refuse. Flags go last: Hydra takes only one run of overrides."""
    multirun = bool({"-m", "--multirun"} & set(arguments))
    overrides = [argument for argument in arguments if "=" in argument and not argument.startswith("-")]
    others = [argument for argument in arguments if argument not in overrides]
    deletions = [argument for argument in others if argument.startswith("~")]
    flags = [argument for argument in others if argument not in deletions]
    # Hydra checks keys against one config, but a grid's cells and a resumed run each have their own. So every
    # dotted key is let through here, and checked by the run that gets it.
    forced = (re.sub(r"^(?!hydra\.)(?=\w+\.[\w.]+=)", "++", override) for override in overrides)
    return [*(_quote_override(override, multirun=multirun) for override in forced), *deletions, *flags]


def _quote_override(override: str, *, multirun: bool) -> str:
    key, _, value = override.partition("=")
    if key in _INSTEAD_OF_NULL:  # Hydra refuses null for a group.
        return f"{key}=" + re.sub(r"(?<![^,])(null|none)(?![^,])", _INSTEAD_OF_NULL[key], value)
    is_path = (
        key.lstrip("+") in PATH_KEYS
    )  # Hydra would read `2024` as a number, `[old]` as a list and `a,b` as a sweep.
    if is_path and os.path.lexists(os.path.expanduser(value)):  # noqa: PTH111 (never raises)
        return f"{key}=" + literal(value)
    is_list = key.lstrip("+") == "data.test_root" or (key.lstrip("+") == "data.sets" and not _parses(override))
    if is_list and not re.match(r"""\[?['"]""", value):
        paths = re.sub(r"^\[(.*)\]$", r"\1", value).split(",")  # It takes several, with or without brackets.
        return f"{key}=[{','.join(quoted(path.strip()) for path in paths if path.strip() not in ('', 'null'))}]"
    if _parses(override) and (not is_path or value == "null" or value.startswith(("'", '"', "['", '["'))):
        return override
    values = value.split(",") if multirun and not key.endswith("_dir") else [value]
    return f"{key}={','.join(map(quoted, values))}"


def _parses(override: str) -> bool:
    try:
        OverridesParser.create().parse_overrides([override])
    except OverrideParseException:
        return False
    return True
