"""Groups that hold any number of objects, each under a name of its own."""

from collections.abc import Mapping
from typing import Any

from dehaze_lightning.errors import ConfigError

NAMED_GROUPS = ("logger", "callbacks", "metrics")


def named_specs(group: str, config: Mapping[str, Any] | None) -> dict[str, dict[str, Any]]:
    """The group's specs by name. One that is set to null is dropped.

    The name may be left out of a key where that is unambiguous: `logger.project` means `logger.wandb.project`.
    """
    if not isinstance(config := config or {}, Mapping):
        raise ConfigError(f"{group} must hold entries that each have a name and a _target_, and not {config!r}.")
    specs = {name: dict(spec) for name, spec in config.items() if isinstance(spec, Mapping)}
    loose = {key: value for key, value in config.items() if key not in specs}
    given = [key for key, value in loose.items() if value is not None]
    owner = "wandb" if "wandb" in specs else next(iter(specs)) if len(specs) == 1 else None
    if "_target_" in given and not specs:
        return {str(loose["_target_"]).rpartition(".")[2].lower(): loose}
    if owner is not None:
        specs[owner] |= {key: value for key, value in loose.items() if key in given or key in specs[owner]}
    elif given and specs:
        raise ConfigError(f"{group}.{given[0]} is ambiguous. Say whose it is: {group}.{next(iter(specs))}.{given[0]}.")
    elif given:
        raise ConfigError(f"Unknown setting {group}.{given[0]}: the chosen {group} has no settings.")
    for name, spec in specs.items():
        if "_target_" not in spec:
            chosen = ", ".join(other for other in specs if "_target_" in specs[other]) or "none"
            raise ConfigError(f"{group}.{name} needs a _target_. Is it misspelt, or not chosen? Chosen: {chosen}.")
    return specs
