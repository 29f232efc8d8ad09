"""`dehaze report` and `dehaze workspace`."""

from pathlib import Path
from typing import Annotated

import typer

from dehaze_lightning.cli.options import Json, Trust, print_json


def report(
    folders: Annotated[list[Path], typer.Argument(metavar="STUDY...", help="Sweep folders, runs, or folders of runs.")],
    out: Annotated[Path | None, typer.Option("--out", "-o", help="By default, report/ in the first folder.")] = None,
    baseline: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Compare with this row, and not with the first.")
    ] = None,
    photos: Annotated[Path | None, typer.Option(help="Also show each model on this folder of hazy photos.")] = None,
    trust: Trust = None,
    as_json: Json = False,
) -> None:
    """Pool a study's seeds into tables, plots and pictures."""
    from dehaze_lightning.studies.report import publishing, records
    from dehaze_lightning.studies.study import Study

    study = Study.open(folders)
    out = (out or study.folder / "report").expanduser()
    wanted = [pair for option in baseline or () for pair in option.split()]
    findings = publishing.publish(study, out, baseline=wanted, photos=photos and photos.expanduser(), trust=trust or ())
    if as_json:
        print_json(records.document(findings))
    else:
        publishing.show(findings, out)


def workspace(
    folder: Annotated[Path, typer.Argument(metavar="STUDY", help="A sweep folder.")],
    entity: Annotated[str, typer.Option(envvar="WANDB_ENTITY", help="Your W&B user or team.")],
    project: Annotated[str, typer.Option(envvar="WANDB_PROJECT")] = "dehaze-lightning",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the panels, and contact no server.")] = False,
) -> None:
    """Save a W&B workspace for a study, and print its address."""
    from dehaze_lightning.studies.study import Study
    from dehaze_lightning.studies.workspace import save_workspace, study_workspace

    view = study_workspace(Study.open([folder]), entity=entity, project=project)
    if dry_run:
        for section in view.sections:
            typer.echo(f"{section.name}: {', '.join(type(panel).__name__ for panel in section.panels)}")
    else:
        typer.echo(save_workspace(view))
