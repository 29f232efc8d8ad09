"""From what `dehaze report` was given to the rows of its report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from dehaze_lightning.errors import ConfigError, RunError
from dehaze_lightning.inference.weights import BUILT_IN
from dehaze_lightning.studies.report.findings import Findings
from dehaze_lightning.studies.report.pooling import pool
from dehaze_lightning.studies.report.retesting import Testing, retest
from dehaze_lightning.studies.study import Study
from dehaze_lightning.training.run_folder import RunFolder


@dataclass(frozen=True)
class Sources:
    folders: list[Path]  # studies, runs and folders of runs
    models: list[str]  # weights files and built-in names
    model_is_first: bool

    @classmethod
    def parse(cls, arguments: Sequence[str], *, has_tests: bool) -> Self:
        """A built-in name is that model, as in `eval`. Without a test set it can only mean a folder of that name."""

        def is_model(argument: str) -> bool:
            run = RunFolder(Path(argument).expanduser())
            if argument in BUILT_IN and (has_tests or not run.path.is_dir()):
                return True
            if not run.path.exists():
                names = ", ".join(BUILT_IN)
                raise RunError(f"There is nothing at {argument}. Give a study, a run, weights, or one of: {names}.")
            return run.path.is_file() or (run.weights.exists() and not run.result.exists())

        models = [each for each in dict.fromkeys(arguments) if is_model(each)]
        if models and not has_tests:
            raise ConfigError(f"{models[0]} has no stored scores. Add --test DIR to score it on a folder of pairs.")
        return cls(
            [Path(each).expanduser() for each in arguments if each not in models], models, arguments[0] in models
        )

    @property
    def home(self) -> Path:
        return self.folders[0] if self.folders else Path()


def gather(sources: Sources, testing: Testing) -> Findings:
    """With test sets, every row is scored on those. Without, the runs' stored scores are used."""
    study = Study.open(sources.folders, testing.trust) if sources.folders else Study(sources.home, [])
    if not testing.roots:
        return pool(study)
    findings = retest(study, sources.models, testing)
    if sources.model_is_first:
        findings.rows.insert(0, findings.rows.pop(len(findings.configurations)))
    return findings


def arrange(findings: Findings, baseline: Sequence[str], titles: Sequence[str]) -> None:
    """Gives rows the names in `titles`, each ROW=NAME, and puts first the row that `baseline` describes."""
    for each in titles:
        wanted, _, title = (part.strip() for part in each.rpartition("="))
        if not (wanted and title):
            raise ConfigError(f"--name takes a row and its new name, as in --name attention=ca=Ours, and not {each}.")
        row = findings.find_row(wanted)
        if any(other.label == title and other is not row for other in findings.rows):
            raise ConfigError(f"Another row is already called {title}.")
        row.title = title
    if baseline:
        first = findings.find_row(" ".join(baseline))
        if first.source is not None:
            raise ConfigError(f"{first.label} is quoted, so it has no seeds or images to compare with.")
        findings.rows = [first, *(row for row in findings.rows if row is not first)]
