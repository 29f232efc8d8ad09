"""Making a study's report, and writing it in every format."""

import uuid
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

from dehaze_lightning.config.specs import build, check_trusted
from dehaze_lightning.errors import DehazeError
from dehaze_lightning.hardware import describe_hardware, pick_device
from dehaze_lightning.networks.cost import count_parameters, remembered_latency, remembered_macs
from dehaze_lightning.storage import FORMAT_VERSION, csv_text, write_bytes, write_json, write_text
from dehaze_lightning.studies.report import formats, galleries, page, records
from dehaze_lightning.studies.report.findings import Findings, pool
from dehaze_lightning.studies.report.plots import plots
from dehaze_lightning.studies.report.tables import make_tables
from dehaze_lightning.studies.study import Study
from dehaze_lightning.terminal import say, with_progress
from dehaze_lightning.training.dashboards.base import GuardedDashboard, RunInfo
from dehaze_lightning.training.settings import Settings

_WIDTH_OF_A_LOG = 200


def publish(
    study: Study, out: Path, *, baseline: Sequence[str] = (), photos: Path | None = None, trust: Sequence[str] = ()
) -> Findings:
    chosen_photos = galleries.choose_photos(photos) if photos else []
    findings = pool(study, baseline)
    _measure_costs(findings, trust)
    tables, rows = make_tables(findings), records.flat_rows(findings)
    write_json(out / "report.json", {"format_version": FORMAT_VERSION, **records.document(findings)})
    write_text(out / "report.csv", csv_text([rows[0].keys(), *(row.values() for row in rows)]))
    write_text(out / "report.md", formats.markdown(findings.name, tables))
    write_text(out / "report.tex", formats.latex(tables))
    sections = [
        page.Section(
            data.name,
            plots(findings, data.name),
            galleries.scored_galleries(findings, data.name),
            galleries.photo_galleries(findings, data.name, chosen_photos, trust) if chosen_photos else [],
        )
        for data in findings.data_sets
    ]
    write_text(out / "report.html", page.html(findings.name, tables, sections))
    for number, section in enumerate(sections, 1):  # a data set's name may not suit a file
        for name, svg in section.plots.items():
            write_bytes(out / f"{name}-{number}.svg", svg)
    return findings


def show(findings: Findings, out: Path) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = _WIDTH_OF_A_LOG
    formats.print_tables(make_tables(findings), console)
    say(f"\nReport: {out / 'report.html'}, and beside it .md, .csv, .tex, .json and the plots")


def publish_after_sweep(study: Study, settings: Settings, *, changed: bool, trust: Sequence[str]) -> None:
    """If the sweep has `changed` anything, its table also goes to the dashboard, as a run in the study's group."""
    out = study.folder / "report"
    findings = publish(study, out, trust=trust)
    show(findings, out)
    if changed:
        dashboard = GuardedDashboard(build(settings.logger, "logger"))
        dashboard.start(RunInfo(out, f"{study.name} report", uuid.uuid4().hex[:12], study.name, 0, {}, kind="report"))
        dashboard.tabulate("study/results", records.flat_rows(findings))
        dashboard.finish(failed=False)


def _measure_costs(findings: Findings, trust: Sequence[str]) -> None:
    """Here and now, one network at a time: cells may have run on other machines, or side by side."""
    device = pick_device("auto")
    hardware = describe_hardware(device)
    findings.latency_hardware = str(hardware["gpu"] or f"one thread of {hardware['cpu']}")
    for row in with_progress(findings.rows, "Measuring cost", len(findings.rows)):
        spec = row.cell.network
        try:
            check_trusted(spec, trust, row.name)
            network = build(spec, "model")
            row.parameters, row.latency_ms = count_parameters(network), remembered_latency(network, spec, device)
            row.macs = remembered_macs(network, spec)
        except (
            DehazeError,
            RuntimeError,
        ) as error:  # a network that fails here has failed as a cell, or is a user's own
            say(f"No cost for {row.name}: {error}")
