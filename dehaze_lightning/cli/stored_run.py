"""`resume=` and `repeat=`: a stored run's settings, with the changes that the command makes to them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import reduce
from pathlib import Path
from typing import Any

from dehaze_lightning.errors import ConfigError, Damaged
from dehaze_lightning.terminal import say
from dehaze_lightning.training.run_folder import RunFolder

_REPLACEABLE_GROUPS = ("optimizer", "scheduler", "callbacks")
_LENGTHS = ("trainer.max_steps", "trainer.max_epochs")


def stored_config(composed: Mapping[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """A resumed run refuses changes to its result, except that a finished one can be made longer."""
    path = Path(composed["resume"] or composed["repeat"]).expanduser()
    elsewhere = composed["run_dir"] and Path(composed["run_dir"]).expanduser().resolve() != path.resolve()
    if composed["resume"] and (composed["repeat"] or elsewhere):
        raise ConfigError("resume continues a run where it is. For its settings in a new run_dir, use repeat alone.")
    stored = RunFolder(path).read_config()
    config = _changed(deepcopy(stored), composed, overrides, path) | {
        "run_dir": composed["run_dir"] or composed["resume"]
    }
    if composed["repeat"] and config.pop("continued_from", None):
        say(f"{path} was made longer after it had finished. This run has its full length from the start.")
    if composed["resume"] and not composed["rerun"]:
        with suppress(Damaged):
            config |= _as_continuation(path, stored, config)
    return config


def _changed(
    config: dict[str, Any], composed: Mapping[str, Any], overrides: Sequence[str], path: Path
) -> dict[str, Any]:
    keys = [override.partition("=")[0].lstrip("+~") for override in overrides]
    links = dict(config["links"])
    for override, key in zip(overrides, keys, strict=True):
        if key in config["choices"] and composed["choices"][key] == config["choices"][key]:
            continue
        if key in config["choices"]:
            if key not in _REPLACEABLE_GROUPS:
                raise ConfigError(f"{path} has {key}={config['choices'][key]}. Only single keys can be changed.")
            config["choices"][key] = composed["choices"][key]
        *sections, last = key.split(".")
        target = reduce(lambda node, section: node.setdefault(section, {}), sections, config)
        if override.startswith("~"):
            target.pop(last, None)
        elif (value := _at(composed, key)) is not ...:
            target[last] = value
        links = {copy: source for copy, source in links.items() if not _is_under(copy, key)}
        links |= {copy: source for copy, source in composed["links"].items() if _is_under(copy, key)}
        if key in _LENGTHS and not set(_LENGTHS) <= set(keys):  # The new length replaces the old, in either unit.
            target["max_epochs" if last == "max_steps" else "max_steps"] = None
    for copy, source in links.items():  # Such as the loss's crop, which follows data.crop.
        section, _, last = copy.rpartition(".")
        is_changed = any(_is_under(source, key) or _is_under(copy, key) for key in keys)
        if is_changed and _at(config, copy) is not ... and (value := _at(config, source)) is not ...:
            _at(config, section)[last] = value
    return config | {"links": links}


def _as_continuation(path: Path, stored: Mapping[str, Any], config: Mapping[str, Any]) -> dict[str, Any]:
    """The longer run has another id. So it stays in a folder that the user named, and otherwise gets its own."""
    result, trainer = RunFolder(path).read_result(), config["trainer"]
    if result is None or result["status"] != "finished" or trainer["max_steps"] == result["planned_steps"]:
        return {}
    if all(_at(config, key) == _at(stored, key) for key in _LENGTHS):
        return {}
    place = {"run_dir": None, "runs_dir": str(path.parent)} if path.name.endswith(f"-{result['id']}") else {}
    return {"continued_from": result["id"], **place}


def _is_under(key: str, section: str) -> bool:
    return f"{key}.".startswith(f"{section}.")


def _at(config: Mapping[str, Any], key: str) -> Any:
    """The value of a dotted key, or an ellipsis if there is none."""
    node: Any = config
    for name in filter(None, key.split(".")):
        node = node.get(name, ...) if isinstance(node, dict) else ...
    return node
