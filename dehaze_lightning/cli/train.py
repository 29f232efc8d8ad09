"""`dehaze train`."""

import typer


def train(context: typer.Context) -> None:
    """Train a network, with Hydra overrides; -m runs a grid."""
    from dehaze_lightning.cli.hydra_entry import run_hydra

    run_hydra(context.args)
