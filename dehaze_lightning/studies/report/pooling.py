"""Gathering a study's runs into rows, with the scores that the runs stored."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from dehaze_lightning.metrics.measures import measures_of
from dehaze_lightning.studies.labels import data_labels, factors, label, shown
from dehaze_lightning.studies.progress import Progress
from dehaze_lightning.studies.report.findings import (
    UNREADABLE,
    WITHIN_DB,
    DataSet,
    Findings,
    Row,
    Run,
    Scored,
    retraining,
)
from dehaze_lightning.studies.study import Cell, Study
from dehaze_lightning.training.run_folder import RunFolder
from dehaze_lightning.training.summary import final_scores

TRAINED_ON = "trained_on"


def rows_of(study: Study, *, apart_by_data: bool = False) -> Findings:
    """A row for each configuration, as yet with no test sets. `apart_by_data` gives each training set its own."""
    keys, names = factors(study.cells, study.typed) if study.cells else [], data_labels(study.cells)
    if apart_by_data and len(names) > 1:
        keys.append(TRAINED_ON)
    rows: dict[str, Row] = {}
    for cell in study.cells:
        settings = cell.settings | {TRAINED_ON: names[cell.data_key]}
        name, levels = label(settings, keys), {key: shown(settings.get(key)) for key in keys}
        rows.setdefault(name, Row(name, levels, network=cell.network)).runs.append((cell, _progress(study, cell)))
    within_db = study.stopping[0] if study.stopping else WITHIN_DB
    return Findings(study.name, keys, list(rows.values()), stopping=study.stopping, within_db=within_db)


def counting(row: Row) -> Iterator[tuple[Cell, dict[str, Any]]]:
    """The row's runs whose scores count, each with its result."""
    for cell, progress in row.runs:
        if progress.status == "finished" and progress.result and not progress.set_aside:
            yield cell, progress.result


def pool(study: Study) -> Findings:
    """Each training set's own test part is one test set, and each further set that its runs were scored on another."""
    findings, names = rows_of(study), data_labels(study.cells)
    own = {key: findings.add_data_set(DataSet(name, key[1], key[2], key[0])) for key, name in names.items()}
    for row in findings.rows:
        for run in row.runs:
            row.entries[own[run[0].data_key].name].runs.append(run)
        for cell, result in counting(row):
            scored = Scored(cell.seed, final_scores(result), cell.folder, str(cell.folder))
            findings.add_scores(row, own[cell.data_key], scored)
    _add_further_sets(findings, names)
    return findings


def _add_further_sets(findings: Findings, names: Mapping[tuple[str, ...], str]) -> None:
    """Runs that were trained on different data are not pooled, even on a test set that they share."""
    found: dict[tuple[tuple[str, ...], str], dict[str, tuple[Row, Cell, str, dict[str, Any]]]] = {}
    for row in findings.rows:
        for cell, result in counting(row):
            for name, summary in result.get("test_sets", {}).items():
                found.setdefault((cell.data_key, summary["fingerprint"]), {})[cell.id] = row, cell, name, summary
    for (trained, fingerprint), members in found.items():
        *_, name, first = next(iter(members.values()))
        name += f", trained on {names[trained]}" * (len(names) > 1)
        data = findings.add_data_set(DataSet(name, "test", first["protocol"], fingerprint, notes=list(first["notes"])))
        for row in findings.rows:
            row.entries[data.name].runs = [run for run in row.runs if run[0].data_key == trained]
        for row, cell, _, summary in members.values():
            findings.add_scores(
                row, data, Scored(cell.seed, summary, cell.folder / summary["folder"], str(cell.folder))
            )


def _progress(study: Study, cell: Cell) -> Progress:
    """A result that cannot be read, or whose scores are not all there, makes its cell damaged."""
    try:
        progress = study.progress(cell)
        if progress.status == "finished" and progress.result:
            for summary in (final_scores(progress.result), *progress.result.get("test_sets", {}).values()):
                numbers = (summary[key] for key in ("psnr", "count", *measures_of(summary)))
                if not all(map(math.isfinite, (*numbers, *summary["hazy_input"].values()))):
                    raise ValueError("a score is not a number")
    except (*UNREADABLE, AttributeError) as error:
        cause = f"{RunFolder(cell.folder).result} cannot be read ({error!s:.200})."
        return Progress("damaged", None, error=f"{cause} {retraining(cell.folder)}")
    return progress


def state_of(run: Run) -> str:
    progress = run[1]
    return progress.status + ", set aside" * progress.set_aside + ", stale" * progress.stale
