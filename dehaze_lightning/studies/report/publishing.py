"""Making a study's report, and writing it in every format."""

import json
import uuid
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console

from dehaze_lightning.config.specs import build, check_trusted
from dehaze_lightning.errors import DehazeError
from dehaze_lightning.hardware import describe_hardware, pick_device
from dehaze_lightning.networks.cost import count_parameters, remembered_latency, remembered_macs
from dehaze_lightning.storage import FORMAT_VERSION, csv_text, write_json, write_text
from dehaze_lightning.studies.report import formats, galleries, page, records
from dehaze_lightning.studies.report.conclusion import conclusions
from dehaze_lightning.studies.report.findings import Findings
from dehaze_lightning.studies.report.judging import judge_images, judge_seeds
from dehaze_lightning.studies.report.latex import latex
from dehaze_lightning.studies.report.pooling import pool
from dehaze_lightning.studies.report.tables import Table, Tables, by_choices, by_name, choose_columns
from dehaze_lightning.studies.study import Study
from dehaze_lightning.terminal import say, with_progress
from dehaze_lightning.training.loggers.guarded import GuardedLoggers, RunInfo, showing_tables
from dehaze_lightning.training.settings import Settings

_WIDTH_OF_A_LOG = 200


@dataclass(frozen=True)
class Layout:
    """What a report shows besides the scores, and how."""

    columns: Sequence[str] = ()  # as the user typed them
    photos: Sequence[Path] = ()


def publish(findings: Findings, out: Path, layout: Layout, *, trust: Sequence[str]) -> None:
    """Judges the findings, and writes them to `out`."""
    columns = choose_columns(findings, layout.columns)
    judge_seeds(findings)
    judge_images(findings)
    _measure_costs(findings, trust)
    # The page comes first, because reading its curves and pictures may find damage that every format must list.
    named = Tables(findings, by_name(), columns)
    sections = page.sections(named)
    photos = galleries.photo_galleries(findings, layout.photos, trust) if layout.photos else []
    write_text(out / "report.html", page.html(named, sections, photos))
    for number, section in enumerate(sections, 1):  # a test set's name may not suit a file
        for name, svg in page.plot_files(section).items():
            write_text(out / f"{name}-{number}.svg", svg)
    rows = records.flat_rows(findings)
    write_json(out / "report.json", {"format_version": FORMAT_VERSION, **records.document(findings)})
    write_text(out / "report.csv", csv_text([rows[0].keys(), *(row.values() for row in rows)]))
    write_text(out / "report.md", formats.markdown(findings.name, _tables(findings, layout), conclusions(findings)))
    write_text(out / "report.tex", latex(findings, columns))


def show(findings: Findings, out: Path, layout: Layout) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = _WIDTH_OF_A_LOG
    tables = [table for table in _tables(findings, layout) if not table.is_detail]
    formats.print_report(tables, conclusions(findings), console)
    say(f"\nReport: {out / 'report.html'}, and beside it .md, .csv, .tex, .json and the plots")


def _tables(findings: Findings, layout: Layout) -> list[Table]:
    return Tables(findings, by_choices(findings) or by_name(), choose_columns(findings, layout.columns)).every()


def publish_after_sweep(study: Study, settings: Settings, *, changed: bool, trust: Sequence[str]) -> None:
    """If the sweep has `changed` anything, its table also goes to the dashboard, as a run in the study's group."""
    out = study.folder / "report"
    findings = pool(study)
    publish(findings, out, Layout(), trust=trust)
    show(findings, out, Layout())
    if changed:
        run = RunInfo(out, f"{study.name} report", uuid.uuid4().hex[:12], study.name, kind="report")
        loggers = GuardedLoggers(showing_tables(settings.logger), run)
        loggers.start({})
        loggers.tabulate("study/results", records.flat_rows(findings))
        loggers.finish(failed=False)


def _measure_costs(findings: Findings, trust: Sequence[str]) -> None:
    """Here and now, one network at a time: cells may have run on other machines, or side by side."""
    device = pick_device("auto")
    hardware = describe_hardware(device)
    findings.latency_hardware = str(hardware["gpu"] or f"one thread of {hardware['cpu']}")
    sharing = defaultdict(list)  # Rows that differ only in their training have one network.
    for row in findings.rows:
        if row.network is not None:
            sharing[json.dumps(row.network, sort_keys=True)].append(row)
    for rows in with_progress(sharing.values(), "Measuring cost", len(sharing)):
        spec = rows[0].network or {}
        try:
            check_trusted(spec, trust, rows[0].name)
            network = build(spec, "model")
            costs = count_parameters(network), remembered_macs(network, spec), remembered_latency(network, spec, device)
        except (DehazeError, RuntimeError) as error:  # It has failed as a cell too, or is a user's own.
            say(f"No cost for {rows[0].name}: {error}")
            continue
        for row in rows:
            row.parameters, row.macs, row.latency_ms = costs
