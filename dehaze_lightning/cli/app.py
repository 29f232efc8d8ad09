"""The commands, and how their failures reach the user."""

import sys

import typer

from dehaze_lightning.cli import completion
from dehaze_lightning.cli.audit import audit
from dehaze_lightning.cli.evaluate import evaluate
from dehaze_lightning.cli.export import export
from dehaze_lightning.cli.figure import figure
from dehaze_lightning.cli.match import match
from dehaze_lightning.cli.models import models
from dehaze_lightning.cli.predict import predict
from dehaze_lightning.cli.report import report, workspace
from dehaze_lightning.cli.runs import runs
from dehaze_lightning.cli.synth import synth
from dehaze_lightning.cli.train import train
from dehaze_lightning.errors import exit_on_user_errors
from dehaze_lightning.hardware import keep_freed_memory
from dehaze_lightning.images.limits import limit_decoder
from dehaze_lightning.terminal import escape_what_cannot_be_printed

app = typer.Typer(
    help="Train, score and use image dehazing networks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
# Everything after `train`, --help included, belongs to Hydra.
app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True}, add_help_option=False)(train)
app.command()(runs)
app.command("eval")(evaluate)
app.command()(predict)
app.command()(export)
app.command()(report)
app.command()(figure)
app.command()(workspace)
app.command()(audit)
app.command()(synth)
app.command()(models)
app.command()(match)


def main() -> None:
    escape_what_cannot_be_printed()
    limit_decoder()
    keep_freed_memory()
    with exit_on_user_errors():
        if sys.argv[1:2] and sys.argv[1] in completion.FLAGS:
            completion.complete(app, sys.argv[1:])
        else:
            app(prog_name="dehaze")
