"""Scoring runs, weights files and built-in models on the same test sets, as `dehaze eval` would."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from dehaze_lightning.data.test_sets import TestSet, set_name
from dehaze_lightning.errors import DataError
from dehaze_lightning.inference.cached_scores import open_test_set, score_model
from dehaze_lightning.inference.weights import BUILT_IN, read_weights
from dehaze_lightning.metrics.protocols import find_protocol
from dehaze_lightning.storage import read_document
from dehaze_lightning.studies.report.findings import REMAKING, DataSet, Findings, Row, Scored
from dehaze_lightning.studies.report.pooling import counting, rows_of
from dehaze_lightning.studies.study import Study
from dehaze_lightning.terminal import counted, say
from dehaze_lightning.training.run_folder import RunFolder

if TYPE_CHECKING:
    from torchmetrics import Metric


@dataclass(frozen=True)
class Testing:
    __test__ = False  # pytest would take it for a class of tests

    roots: Sequence[Path]
    protocol: str = "standard"
    metrics: Mapping[str, "Metric"] = field(default_factory=dict)
    trust: Sequence[str] = ()
    self_ensemble: bool = False
    skip_faulty: bool = False
    accept: list[str] | None = None


def retest(study: Study, models: Sequence[str], testing: Testing) -> Findings:
    """A row for each configuration of `study` and each of `models`, scored on the sets of `testing` alone."""
    find_protocol(testing.protocol)
    findings = rows_of(study, apart_by_data=True)
    jobs = [
        (row, cell.seed, str(cell.folder))
        for row in findings.rows
        for cell, _ in counting(row)
        if has_weights(findings, cell.folder) and _has_split(findings, cell.folder)
    ]
    for model, name in zip(models, _short_names(models), strict=True):
        network = None if model == "identity" else read_weights(model)[0]["network"]  # Doing nothing has no cost.
        jobs.append((findings.add_row(Row(name, network=network)), 0, model))
    for tests in _open_sets(testing):
        data = DataSet(tests.name, "test", testing.protocol, tests.fingerprint(), notes=list(tests.notes))
        findings.add_data_set(data)
        say(f"Scoring {counted(len(jobs), 'model')} on {data.name}. Scores from earlier reports are reused.")
        for row in findings.rows:
            row.entries[data.name].runs = row.runs
        for row, seed, model in jobs:
            scores = score_model(
                model,
                tests,
                protocol=testing.protocol,
                metrics=testing.metrics,
                trust=testing.trust,
                self_ensemble=testing.self_ensemble,
            )
            findings.add_scores(row, data, Scored(seed, scores.summary, scores.folder, model, len(scores.trained_on)))
        protocols = {each.summary["protocol"] for _, entry in findings.on(data.name) for each in entry.scored}
        data.protocol = min(protocols, key=len, default=data.protocol)
        for row, entry in findings.on(data.name):  # A model that needs more memory may have been run in tiles.
            if other := {each.summary["protocol"] for each in entry.scored} - {data.protocol}:
                data.notes.append(f"{row.name} was scored as {min(other)}.")
    return findings


def has_weights(findings: Findings, run: Path) -> bool:
    """Whether a run's weights can be read. If not, `findings` notes it."""
    with findings.noting_damage(RunFolder(run).weights, "Repeat the command that trained it to rebuild the file."):
        read_weights(run)
        return True
    return False


def _has_split(findings: Findings, run: Path) -> bool:
    """Without its split, nothing could show that a run was not trained on the test images."""
    with findings.noting_damage(RunFolder(run).split, REMAKING):
        if "train" not in (read_document(RunFolder(run).split) or {}):
            raise DataError("It is missing or incomplete")
        return True
    return False


def _open_sets(testing: Testing) -> list[TestSet]:
    """Folders that hold the same pairs are one set."""
    roots = list(dict.fromkeys(Path(os.path.normpath(root.expanduser().absolute())) for root in testing.roots))
    sets: dict[str, TestSet] = {}
    for root in roots:
        tests = open_test_set(root, skip_faulty=testing.skip_faulty, accept=testing.accept)
        sets.setdefault(tests.fingerprint(), replace(tests, name=set_name(root, roots)))
    return list(sets.values())


def _short_names(models: Sequence[str]) -> list[str]:
    """A file goes by its name, with as many of its folders as it takes to tell it from the others."""
    paths = [Path(model) for model in models]
    return [model if model in BUILT_IN else set_name(Path(model), paths) for model in models]
