"""The notes under the tables: what was scored, how the rows were trained, and how the intervals were made."""

from collections.abc import Iterable

from dehaze_lightning.data.pairs import FIT_CHECK
from dehaze_lightning.metrics.protocols import PROTOCOLS
from dehaze_lightning.studies.labels import is_budget, label
from dehaze_lightning.studies.report.findings import DataSet, Findings
from dehaze_lightning.studies.report.pooling import counting
from dehaze_lightning.studies.statistics import Comparison
from dehaze_lightning.terminal import counted


def about_data(data: DataSet) -> str:
    scored = "training images (a fit check, not a test)" if data.split == FIT_CHECK else "test images"
    known = PROTOCOLS.get(data.protocol.partition("+")[0])
    protocol = f"{data.protocol} protocol" + (f" ({known.description})" if known else "")
    scenes = f", of {counted(data.scenes, 'scene')}" if data.scenes else ""
    return f"{data.name}: {data.split} split, {protocol}; {scored}: {data.images or 'none scored yet'}{scenes}."


def about_quotes(findings: Findings) -> list[str]:
    sources = [row.source for row in findings.rows if row.source is not None]
    named = "; ".join(dict.fromkeys(filter(None, sources)))
    note = "Quoted figures were not measured here, and may come from other images or another protocol."
    return [note + f" Their sources: {named}." * bool(named)] if sources else []


def about_training(findings: Findings) -> list[str]:
    """Whether the rows of a study were given the same training."""
    cells = {row.label: row.runs[0][0] for row in findings.configurations}
    trained = [cell.settings for cell in cells.values() if cell.trains]
    notes = []
    if len({label(settings, sorted(filter(is_budget, settings))) for settings in trained}) > 1:
        notes.append("Rows have their own recipes, optimisers or budgets, so a difference may come from those.")
    elif trained:
        who = "All trained rows" if len(cells) == len(findings.rows) else "The rows that were trained here"
        notes.append(f"{who} share one recipe, {trained[0]['recipe']}, and one budget.")
    notes += [f"{name} has nothing to train." for name, cell in cells.items() if not cell.trains]
    notes += [
        f"{name} first trains {cell.first_stage} for as long again."
        for name, cell in cells.items()
        if cell.trains and cell.first_stage
    ]
    results = [result for row in findings.rows for _, result in counting(row)]
    if early := sum(result.get("steps", 0) < result.get("planned_steps", 0) for result in results):
        notes.append(f"{counted(early, 'run')} stopped early, and so used less than the budget.")
    return notes


def about_detectable(comparisons: Iterable[Comparison | None]) -> str:
    """For one table of PSNR differences, and true of that table alone."""
    detectable = [each.detectable for each in comparisons if each and each.detectable is not None]
    if not detectable:
        return "A verdict over seeds needs at least two seeds that the compared rows share."
    return (
        "The detectable difference is the true one that a test would find 80% of the time. The least in this table is "
        f"{min(detectable):.2f} dB, and an unclear verdict does not rule out one below it."
    )


def about_seeds(findings: Findings, data: str) -> list[str]:
    tested = [found for _, entry in findings.on(data) if (found := entry.over_seeds.get("psnr")) and found.verdict]
    notes = [f"The baseline is {findings.rows[0].label}. Differences are in dB, paired by seed."]
    if tested:
        notes[0] += (
            " With four rows or more, the noise is estimated from all of them (moderated t-test). The intervals of "
            f"this report's {counted(findings.family, 'test')} of PSNR hold together at 95% (Bonferroni)."
        )
    if findings.stopping:
        notes.append(
            f"Seeds were added until each row was decided, up to {findings.stopping[1]}. The intervals allow for "
            f"{counted(findings.looks, 'look')} at the results."
        )
    if any(each.count == 2 for each in tested):
        notes.append("A verdict from two seeds assumes that the rows are about equally noisy. Three are safer.")
    if wild := [row.label for row, entry in findings.on(data) if entry.is_wild]:
        notes.append(f"Much noisier than the other rows, and so left out of their noise: {'; '.join(wild)}.")
    return notes


OTHER_MEASURES = (
    "Differences are paired by seed. PSNR is the primary measure. The intervals of all the others in this report "
    "are a second family, and hold together at 95%."
)
OVER_IMAGES = (
    "These intervals show how a difference varies from scene to scene, for the weights at hand (averaged over "
    "seeds, if there are several). They compare checkpoints, and do not show whether training again would agree. "
    "Those of PSNR hold together at 95%, and so do all the others."
)
LEFT_OUT = (
    "Only finished cells count. A stale one was made with code that has changed since, and still counts. One that is "
    "set aside computed something different from the other seeds of its row, and is never pooled with them; rerun=true "
    "trains it again."
)
