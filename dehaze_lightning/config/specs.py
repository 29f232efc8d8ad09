"""Building networks, losses and data sources from the `_target_` specs of configs and weights files."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from hydra.utils import get_object
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from dehaze_lightning.config.moved_names import current_name
from dehaze_lightning.errors import ConfigError, WeightsError, unknown_setting

Spec = dict[str, Any]

_HYDRA_KEYS = ("_target_", "_partial_", "_args_", "_convert_")
_ALWAYS_TRUSTED = ("dehaze_lightning", "torch.nn", "torch.optim", "timm.optim")


def build(spec: Spec, label: str) -> Any:
    """Call the `_target_` of a resolved spec, or with `_partial_` bind it. Errors name `label`, its config key.

    Hydra's `instantiate` would resolve the spec again, and so run any `${...}` in a path or in a weights file.
    """
    if "_target_" not in spec:
        raise ConfigError(f"{label} needs a _target_.")
    if unknown := unknown_arguments(spec, label):
        known = inspect.signature(_locate(spec["_target_"], label)).parameters
        raise ConfigError(unknown_setting(f"{label}.{unknown[0]}", known))
    arguments = {key: _build_value(value, f"{label}.{key}") for key, value in spec.items() if key not in _HYDRA_KEYS}
    bound = partial(_locate(spec["_target_"], label), *_build_value(spec.get("_args_", []), label), **arguments)
    try:
        return bound if spec.get("_partial_") else bound()
    except (ValueError, TypeError) as error:
        raise ConfigError(f"Cannot build {label}: {error}") from error


def bind(spec: Spec, label: str) -> partial[Any]:
    """The spec's target with its arguments, to be called later with more."""
    return build(spec | {"_partial_": True}, label)


def open_arguments(factory: Callable[..., Any]) -> set[str]:
    """The parameters of `factory` that its user has left out, or has set to null."""
    given = getattr(factory, "keywords", {})
    return {name for name in inspect.signature(factory).parameters if given.get(name) is None}


def offer(factory: Callable[..., Any], **values: Any) -> partial[Any]:
    """`factory` with those of `values` that it takes, and that its user has left open."""
    return partial(factory, **{name: values[name] for name in values.keys() & open_arguments(factory)})


def _build_value(value: Any, label: str) -> Any:
    if isinstance(value, list):
        return [_build_value(item, label) for item in value]
    if isinstance(value, dict) and "_target_" in value:
        return build(value, label)
    if isinstance(value, dict):
        return {key: _build_value(item, f"{label}.{key}") for key, item in value.items()}
    return value


def unknown_arguments(spec: Spec, label: str) -> list[str]:
    """The keys of `spec` that its target does not take."""
    parameters = inspect.signature(_locate(spec["_target_"], label)).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return []
    return [key for key in spec if key not in _HYDRA_KEYS and key not in parameters]


def check_trusted(spec: Spec, trust: Sequence[str], label: str) -> None:
    """Refuse a spec from a file unless all that it can call is layers and optimisers, or is in a trusted package."""
    for name in targets(spec):
        if _within(name, trust):
            # The user vouches for the package's own code, but not for all that it happens to import.
            home = getattr(_locate(name, label), "__module__", None) or ""
            if _within(home, [package.partition(".")[0] for package in trust]):
                continue
        # The name is checked first because locating it imports its module.
        elif not _within(name, _ALWAYS_TRUSTED):
            package = name.split(".")[0]
            raise WeightsError(f"{label} needs {name}. If you trust that code, add --trust {package}.")
        target = _locate(name, label)
        is_harmless = isinstance(target, type) and issubclass(target, nn.Module | Optimizer | LRScheduler)
        if not (is_harmless and _within(target.__module__, _ALWAYS_TRUSTED)):
            raise WeightsError(f"{label} names {name}, which is not a network or layer of a trusted package.")


def foreign_packages(node: object) -> list[str]:
    """The top-level packages that a spec needs to be trusted with."""
    return sorted({name.partition(".")[0] for name in targets(node) if not _within(name, _ALWAYS_TRUSTED)})


def _within(name: str, packages: Sequence[str]) -> bool:
    return any(name == package or name.startswith(f"{package}.") for package in packages)


def _locate(name: str, label: str) -> Any:
    try:
        return get_object(current_name(str(name)))
    except (ImportError, ValueError) as error:
        raise ConfigError(f"{label}: cannot import {name}. Is its package installed or on PYTHONPATH?") from error


def targets(node: object) -> Iterator[str]:
    if isinstance(node, dict) and "_target_" in node:
        yield str(node["_target_"])
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from targets(child)


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:  # `weight=1` and `weight=1.0` are one setting
            flat[f"{prefix}{key}"] = int(value) if isinstance(value, float) and value.is_integer() else value
    return flat
