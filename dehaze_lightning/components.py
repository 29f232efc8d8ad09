"""Building networks, losses and data sources from the `_target_` specs of configs and weights files."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import get_object, instantiate
from torch import nn

from dehaze_lightning.errors import ConfigError, DehazeError, WeightsError

Spec = dict[str, Any]

_ALWAYS_TRUSTED = ("dehaze_lightning", "torch.nn.modules")


def build(spec: Spec, label: str) -> Any:
    """Instantiate `spec`. Errors name `label`, the config key that it came from."""
    if "_target_" not in spec:
        raise ConfigError(f"{label} needs a _target_.")
    for key, part in _parts(spec, label):
        if unknown := unknown_arguments(part, key):
            raise ConfigError(f"Unknown setting {key}.{unknown[0]}: {part['_target_']} takes no such argument.")
    try:
        return instantiate(spec, _convert_="all")
    except InstantiationException as error:
        if isinstance(error.__cause__, DehazeError):
            raise error.__cause__ from None
        if isinstance(error.__cause__, ValueError | TypeError):
            raise ConfigError(f"Cannot build {label}: {error.__cause__}") from error
        raise


def unknown_arguments(spec: Spec, label: str) -> list[str]:
    """The keys of `spec` that its target does not take."""
    parameters = inspect.signature(_locate(spec["_target_"], label)).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return []
    return [key for key in spec if not key.startswith("_") and key not in parameters]


def check_trusted(spec: Spec, trust: Sequence[str], label: str) -> None:
    """Refuse a spec from a file unless all that it can call is layers of trusted packages."""
    packages = (*_ALWAYS_TRUSTED, *trust)
    if "${" in repr(spec):
        raise WeightsError(f"{label} has an interpolation in its architecture, which stored models never do.")
    for _, part in _parts(spec, label):
        name = str(part["_target_"])
        # The name is checked first because locating it imports its module.
        if not _within(name, (*packages, "torch.nn")):
            package = name.split(".")[0]
            raise WeightsError(f"{label} needs {name}. If you trust that code, add --trust {package}.")
        target = _locate(name, label)
        if not (isinstance(target, type) and issubclass(target, nn.Module) and _within(target.__module__, packages)):
            raise WeightsError(f"{label} names {name}, which is not a network or layer of a trusted package.")


def _within(name: str, packages: Sequence[str]) -> bool:
    return any(name == package or name.startswith(f"{package}.") for package in packages)


def _locate(name: str, label: str) -> Any:
    try:
        return get_object(name)
    except (ImportError, ValueError) as error:
        raise ConfigError(f"{label}: cannot import {name}. Is its package installed or on PYTHONPATH?") from error


def _parts(node: object, key: str) -> Iterator[tuple[str, Spec]]:
    if isinstance(node, Mapping):
        if "_target_" in node:
            yield key, dict(node)
        for name, child in node.items():
            yield from _parts(child, f"{key}.{name}")
    elif isinstance(node, list | tuple):
        for child in node:
            yield from _parts(child, key)
