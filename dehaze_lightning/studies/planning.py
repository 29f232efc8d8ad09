"""Expanding a grid, and checking every cell before any of them runs."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, product

from hydra.core.config_loader import ConfigLoader
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig

from dehaze_lightning.config.composing import explained_config_errors, resolve
from dehaze_lightning.config.specs import Spec, build
from dehaze_lightning.data.pairs import PairSet
from dehaze_lightning.errors import ConfigError, DehazeError
from dehaze_lightning.studies.study import Cell
from dehaze_lightning.terminal import counted, with_progress
from dehaze_lightning.training.identity import differences
from dehaze_lightning.training.run import Run
from dehaze_lightning.training.settings import Settings

MAX_CELLS = 10_000


@dataclass(frozen=True)
class Grid:
    axes: dict[str, list[str]]  # each key's overrides

    @classmethod
    def parse(cls, arguments: Sequence[str], models: Mapping[str, str]) -> "Grid":
        """A later argument replaces an earlier one's values, as the command line does an experiment's."""
        axes = {}
        for override in OverridesParser.create().parse_overrides(list(arguments)):
            key, prefixed = override.key_or_group, override.get_key_element()
            if override.is_sweep_override() and not override.is_discrete_sweep():
                raise ConfigError(f"{override.input_line}: a grid needs a list or a range of values.")
            if override.is_sweep_override():
                values = list(islice(override.sweep_string_iterator(), MAX_CELLS + 1))
                axes[key] = [f"{prefixed}={value}" for value in values]
            else:
                axes[key] = [str(override.input_line)]
        if "model" in axes:
            axes["model"] = [f"model={models.get(name := line.partition('=')[2], name)}" for line in axes["model"]]
        if math.prod(map(len, axes.values())) > MAX_CELLS:
            raise ConfigError(f"The grid has more than {MAX_CELLS:,} cells.")
        return cls(axes)

    @property
    def swept(self) -> list[str]:
        return [key for key, values in self.axes.items() if len(values) > 1]

    def cells(self) -> list[list[str]]:
        """Seeds change slowest, so that a grid that is cut short already has every configuration."""
        keys = sorted(self.axes, key=lambda key: key != "seed")
        return [list(overrides) for overrides in product(*(self.axes[key] for key in keys))]


@dataclass(frozen=True)
class PlannedCell:
    cell: Cell
    overrides: list[str]
    settings: Settings
    identity: dict[str, object]
    steps: int


def plan(grid: Grid, master: DictConfig, loader: ConfigLoader) -> list[PlannedCell]:
    """The grid's distinct runs. If any cell cannot run, all the faults are raised together."""
    data_sets: dict[str, PairSet | DehazeError] = {}

    def build_data(spec: Spec, label: str) -> PairSet:
        if (key := json.dumps(spec, sort_keys=True)) not in data_sets:
            try:
                data_sets[key] = build(spec, label)
            except DehazeError as error:
                data_sets[key] = error
        if isinstance(found := data_sets[key], DehazeError):
            raise found
        return found

    planned: dict[str, PlannedCell] = {}
    faults = defaultdict(list)
    cells = grid.cells()
    for overrides in with_progress(cells, "Checking the grid", len(cells)):
        overrides = [*overrides, f"++study.swept=[{','.join(grid.swept)}]"]
        try:
            run = Run(_settings(master, overrides, loader), build_data)
            _check_folder(run)
        except DehazeError as error:
            faults[str(error)].append(" ".join(line.lstrip("+") for line in overrides if _key(line) in grid.swept))
        else:
            cell = Cell.describe(run.id, run.folder.path, run.settings, run.identity)
            planned.setdefault(run.id, PlannedCell(cell, overrides, run.settings, run.identity, run.schedule.steps))
    if faults:
        reasons = (f"\n{counted(len(names), 'cell')}, such as [{names[0]}]: {fault}" for fault, names in faults.items())
        raise ConfigError("The grid cannot run, and nothing was started." + "".join(reasons))
    if len({entry.cell.folder for entry in planned.values()}) < len(planned):
        raise ConfigError("The cells of a grid cannot share a run_dir. Use sweep_dir for the grid, or runs_dir.")
    return list(planned.values())


def _key(override: str) -> str:
    return override.lstrip("+~").partition("=")[0]


def _settings(master: DictConfig, overrides: list[str], loader: ConfigLoader) -> Settings:
    with explained_config_errors():
        config = loader.load_sweep_config(master, overrides)
        HydraConfig.instance().set_config(config)  # `choices` reads it
        settings = Settings.parse(resolve(config))
    if settings.resume or settings.repeat:
        raise ConfigError("resume and repeat are for one run. To continue a grid, repeat its command.")
    return settings


def _check_folder(run: Run) -> None:
    if (result := run.folder.read_result()) and (changes := differences(result["identity"], run.identity)):
        raise ConfigError(f"{run.folder.path} holds another run ({changes[0]}).")
