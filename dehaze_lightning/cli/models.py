"""`dehaze models`."""

from typing import Any

from dehaze_lightning.cli.options import Json, print_json

_GROUPS = ("attention", "conv", "loss", "recipe")
_NO_PART = ("none", "standard")
_NARROWEST = 64  # columns: with fewer, names would be cut short


def models(as_json: Json = False) -> None:
    """List the models, with their size and their defaults."""
    from rich.console import Console
    from rich.table import Table

    from dehaze_lightning.config.composing import options

    rows = [_describe(name) for name in options("model")]
    if as_json:
        print_json(rows)
        return
    table = Table(box=None, pad_edge=False)
    table.add_column("model", no_wrap=True)
    table.add_column("parameters", justify="right", no_wrap=True)
    table.add_column("GMAC", justify="right", no_wrap=True)
    table.add_column("defaults", overflow="fold")
    for row in rows:
        defaults = " ".join(f"{group}={row[group]}" for group in _GROUPS if row[group] not in _NO_PART)
        table.add_row(row["name"], f"{row['parameters']:,}", f"{row['macs'] / 1e9:.2f}", defaults)
    # Only the last column wraps, and only on a terminal, so that a script finds each model whole on one line.
    console = Console(highlight=False)
    console.width = max(console.width, _NARROWEST) if console.is_terminal else 1000
    console.print(table)
    console.print("GMAC: billions of multiply-accumulates for one 256x256 image.")


def _describe(name: str) -> dict[str, Any]:
    from dehaze_lightning.config.composing import compose_config
    from dehaze_lightning.config.specs import build
    from dehaze_lightning.networks.cost import count_parameters, remembered_macs
    from dehaze_lightning.networks.parts import without_parts

    config = compose_config([f"model={name}"])
    spec = without_parts(config) | config["attention"] | config["conv"]
    network = build(spec, "model")
    defaults = {group: config["choices"][group] for group in _GROUPS}
    return {"name": name, "parameters": count_parameters(network), "macs": remembered_macs(network, spec), **defaults}
