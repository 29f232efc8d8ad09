"""Which rows of a study need another seed before their comparison with the baseline is decided."""

from dehaze_lightning.studies.report.findings import pool
from dehaze_lightning.studies.study import Cell, Study


def open_cells(study: Study, resolve_db: float, max_seeds: int) -> list[Cell]:
    """The finished cell with the highest seed of each row that needs the seed after it, on each data set."""
    baseline, *others = pool(study).rows
    wanted = {}
    for row in others:
        for data, entry in row.entries.items():
            if (found := entry.comparison) is None:
                continue
            is_narrow = abs(found.difference.mean) + (found.difference.margin or resolve_db) < resolve_db
            if found.pairs < 3 or not (found.verdict in ("better", "worse") or is_narrow):
                for each in (baseline.entries[data], entry):
                    if len(entry.runs) < max_seeds and len(each.finished) == len(each.runs) < max_seeds:
                        wanted[each.finished[-1][0].id] = each.finished[-1][0]
    return list(wanted.values())
