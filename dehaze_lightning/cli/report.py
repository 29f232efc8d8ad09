"""`dehaze report` and `dehaze workspace`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from dehaze_lightning.cli.options import Accept, Json, Metrics, SelfEnsemble, Trust, print_json
from dehaze_lightning.errors import ConfigError


def report(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE...",
            help="Studies, runs or folders of runs. With --test, also weights files, starter, dcp and identity.",
        ),
    ],
    out: Annotated[Path | None, typer.Option("--out", "-o", help="By default, report/ in the first folder.")] = None,
    baseline: Annotated[
        list[str] | None,
        typer.Option(metavar="ROW", help="Compare with this row, and not with the first: its name, or KEY=VALUE."),
    ] = None,
    test: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help="Score every row on these pairs, as eval does. Repeatable.")
    ] = None,
    protocol: Annotated[str | None, typer.Option(help="With --test: standard or gunet.")] = None,
    metric: Metrics = None,
    self_ensemble: SelfEnsemble = False,
    skip_faulty: Annotated[bool, typer.Option("--skip-faulty", help="With --test: leave out faulty files.")] = False,
    accept: Accept = None,
    quoted: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE.csv", help="Add papers' figures, from columns such as method,test,psnr,source."),
    ] = None,
    columns: Annotated[
        list[str] | None, typer.Option(metavar="NAMES", help="What the tables show, such as psnr,ssim,parameters.")
    ] = None,
    name: Annotated[
        list[str] | None, typer.Option(metavar="ROW=NAME", help="Rename a row, as in attention=ca=Ours. Repeatable.")
    ] = None,
    within: Annotated[
        float | None,
        typer.Option(
            metavar="DB", help="Rows that surely differ by less are equivalent. By default 0.2 or resolve_db."
        ),
    ] = None,
    photos: Annotated[Path | None, typer.Option(help="Also show each model on this folder of hazy photos.")] = None,
    trust: Trust = None,
    as_json: Json = False,
) -> None:
    """Compare studies and models, in tables, plots and pictures."""
    from dehaze_lightning.metrics.named import named_metrics
    from dehaze_lightning.studies.report import gathering, publishing, records
    from dehaze_lightning.studies.report.galleries import choose_photos
    from dehaze_lightning.studies.report.quoted import add_quoted
    from dehaze_lightning.studies.report.retesting import Testing

    if not test and (protocol or metric or self_ensemble or skip_faulty):
        raise ConfigError("--protocol, --metric, --self-ensemble and --skip-faulty are for scoring. Add --test DIR.")
    if within is not None and not 0 < within < math.inf:
        raise ConfigError(f"--within must be a number of dB above 0, not {within}.")
    sources = gathering.Sources.parse(arguments, has_tests=bool(test))
    layout = publishing.Layout(columns or (), choose_photos(photos.expanduser()) if photos else ())
    metrics = named_metrics(metric or ())
    testing = Testing(test or (), protocol or "standard", metrics, trust or (), self_ensemble, skip_faulty, accept)
    findings = gathering.gather(sources, testing)
    for file in quoted or ():
        add_quoted(findings, file.expanduser())
    gathering.arrange(findings, baseline or (), name or ())
    findings.within_db = within or findings.within_db
    out = (out or sources.home / "report").expanduser()
    publishing.publish(findings, out, layout, trust=trust or ())
    if as_json:
        print_json(records.document(findings))
    else:
        publishing.show(findings, out, layout)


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
