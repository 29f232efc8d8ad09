"""Which rows of a study need another seed before their comparison with the baseline is decided."""

from dataclasses import replace

from dehaze_lightning.studies.report.findings import Entry, Findings
from dehaze_lightning.studies.report.judging import FIRST_LOOK, judge_seeds
from dehaze_lightning.studies.report.pooling import pool
from dehaze_lightning.studies.study import Cell, Study


def open_cells(study: Study, resolve_db: float, max_seeds: int) -> list[Cell]:
    """The finished cell with the highest seed of each row that needs the seed after it, on each data set."""
    return undecided(pool(replace(study, stopping=(resolve_db, max_seeds))), max_seeds)


def undecided(findings: Findings, max_seeds: int) -> list[Cell]:
    """A row is decided once PSNR is better, worse or equivalent on every test set, with three seeds or more."""
    judge_seeds(findings)
    baseline, *others = findings.rows
    wanted: dict[str, Cell] = {}
    for row in others:
        for data, entry in row.entries.items():
            reference, found = baseline.entries[data], entry.over_seeds.get("psnr")
            if not (entry.scored and reference.scored) or (found and found.is_decided and found.count >= FIRST_LOOK):
                continue
            trained = [each for each in (reference, entry) if not each.is_fixed]
            # More seeds for the baseline alone cannot help a row that has stopped, unless that row is ahead of it.
            has_stopped = not entry.is_fixed and not _can_grow(entry, max_seeds)
            if has_stopped and len(entry.runs) <= len(reference.runs):
                continue
            for each in trained:
                if _can_grow(each, max_seeds):
                    last = max((cell for cell, _ in each.runs), key=lambda cell: cell.seed)
                    wanted[last.id] = last
    return list(wanted.values())


def _can_grow(entry: Entry, max_seeds: int) -> bool:
    """A row with a failed or unfinished cell waits for that cell, because another seed would probably fail too."""
    return len(entry.runs) < max_seeds and all(progress.status == "finished" for _, progress in entry.runs)
