"""The findings as numbers, for JSON, CSV and W&B."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from dehaze_lightning.studies.report.conclusion import conclusions
from dehaze_lightning.studies.report.findings import Findings
from dehaze_lightning.studies.statistics import Comparison, Estimate


def _interval(name: str, value: Estimate | None) -> dict[str, float | None]:
    if value is None or value.margin is None:
        return {name: None if value is None else value.mean, f"{name}_low": None, f"{name}_high": None}
    return {name: value.mean, f"{name}_low": value.mean - value.margin, f"{name}_high": value.mean + value.margin}


def _comparison(name: str, found: Comparison | None) -> dict[str, Any]:
    difference = _interval(f"{name}_difference", found.difference if found else None)
    return difference | {"verdict" if name == "psnr" else f"{name}_verdict": found.verdict if found else None}


def _over_seeds(findings: Findings, comparisons: Mapping[str, Comparison]) -> dict[str, Any]:
    psnr = comparisons.get("psnr")
    record = _comparison("psnr", psnr) | {
        "detectable": psnr.detectable if psnr else None,
        "equivalent_within": psnr.bound if psnr else None,
    }
    for measure in findings.measures:
        record |= _comparison(measure, comparisons.get(measure))
    return record


def flat_rows(findings: Findings) -> list[dict[str, Any]]:
    """One for each row on each test set, all with the same keys."""
    records = []
    for row in findings.rows:
        for data in findings.data_sets:
            if (entry := row.entries[data.name]).is_empty:
                continue
            is_quoted = row.source is not None
            record: dict[str, Any] = {"name": row.name, **{key: row.levels.get(key) for key in findings.factors}}
            record |= {"data": data.name, "split": data.split, "protocol": data.protocol}
            if is_quoted:  # A paper's figures come from its own split and protocol.
                record |= {"split": None, "protocol": None}
            record |= {"baseline": row is findings.rows[0], "seeds": len(entry.scored)}
            record |= {"planned_seeds": len(entry.runs or entry.scored)}
            for measure in findings.measures:
                record |= _interval(measure, entry.pooled(measure))
            record |= _over_seeds(findings, entry.over_seeds)
            record |= {"parameters": row.parameters, "macs": row.macs, "latency_ms": row.latency_ms}
            record |= {"stale": entry.is_stale, "title": row.label, "quoted": is_quoted, "source": row.source}
            record |= {"trained_on_test_images": entry.seen}
            for measure in findings.measures:
                record |= _comparison(f"{measure}_image", entry.over_images.get(measure))
            records.append(record)
    return records


def _cells(findings: Findings) -> list[dict[str, Any]]:
    """Each cell once, with its score on the first test set that it belongs to."""
    cells: dict[str, dict[str, Any]] = {}
    for row in findings.rows:
        for data, entry in row.entries.items():
            for cell, progress in entry.runs:
                record = {"row": row.name, "data": data, "seed": cell.seed, "id": cell.id, "folder": str(cell.folder)}
                record |= {"status": progress.status, "stale": progress.stale, "set_aside": progress.set_aside}
                cells.setdefault(
                    cell.id, record | {"error": progress.error, "psnr": entry.by_seed("psnr").get(cell.seed)}
                )
    return list(cells.values())


def document(findings: Findings) -> dict[str, Any]:
    rows = flat_rows(findings)
    effects = [
        {"data": each.data, "factor": each.factor, "level": each.level, "reference": each.reference}
        | _over_seeds(findings, each.over_seeds)
        for each in findings.effects
    ]
    detectable = [each["detectable"] for each in (*rows, *effects) if each["detectable"] is not None]
    return {
        "study": findings.name,
        "conclusion": conclusions(findings),
        "factors": findings.factors,
        "measures": {name: measure._asdict() for name, measure in findings.measures.items()},
        "data_sets": [asdict(data) for data in findings.data_sets],
        "rows": rows,
        "main_effects": effects,
        "tests": findings.family,
        "looks": findings.looks,
        "within_db": findings.within_db,
        "smallest_detectable": min(detectable, default=None),
        "latency_hardware": findings.latency_hardware,
        "cells": _cells(findings),
        "damaged_files": [{"file": file, "error": error} for file, error in findings.damage.items()],
    }
