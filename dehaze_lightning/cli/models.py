"""`dehaze models`."""

from typing import Any

from dehaze_lightning.cli.options import Json, print_json

_GROUPS = ("attention", "conv", "loss", "recipe")


def models(as_json: Json = False) -> None:
    """List the models, with their size and their defaults."""
    from rich.console import Console
    from rich.table import Table

    from dehaze_lightning.config.composing import options

    rows = [_describe(name) for name in options("model")]
    if as_json:
        print_json(rows)
        return
    table = Table("model", "parameters", "GMAC", *_GROUPS, caption="GMAC for one 256x256 image", box=None)
    table.columns[1].justify = table.columns[2].justify = "right"
    for row in rows:
        table.add_row(row["name"], f"{row['parameters']:,}", f"{row['macs'] / 1e9:.2f}", *map(row.get, _GROUPS))
    Console().print(table)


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
