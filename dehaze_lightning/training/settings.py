"""A run's settings, checked. Their defaults and meanings are in `conf/`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError, model_validator

from dehaze_lightning.config.named_groups import NAMED_GROUPS, named_specs
from dehaze_lightning.config.paths import DATA_PATHS
from dehaze_lightning.config.sections import Section, explain_invalid
from dehaze_lightning.config.specs import Spec, flatten
from dehaze_lightning.config.trainer_settings import TrainerSettings
from dehaze_lightning.data.module import DataSettings
from dehaze_lightning.errors import ConfigError
from dehaze_lightning.inference.weights import BUILT_IN
from dehaze_lightning.networks.parts import without_parts
from dehaze_lightning.training.schedule import Recipe

# These groups appear in a run's name only when another option is chosen.
USUAL_CHOICES = {"optimizer": "adamw", "scheduler": "cosine", "augment": "recipe", "callbacks": "none"}
RECIPE_SCHEDULER = {"_target_": "dehaze_lightning.training.schedule.RecipeScheduler"}


def recipe_optimizer(recipe: Mapping[str, Any]) -> Spec:
    """What `optimizer=adamw` comes to under a recipe."""
    own = {"betas": list(recipe["betas"]), "decoupled_weight_decay": recipe["decoupled_weight_decay"]}
    return {"_target_": "torch.optim.Adam", **own}


class CheckpointSettings(Section):
    every_steps: PositiveInt | None
    every_minutes: PositiveFloat | None


class StudySettings(Section):
    models: dict[str, str] = Field(default_factory=dict)
    resolve_db: PositiveFloat | None = None
    max_seeds: int = Field(default=10, ge=2)
    # The rest is what a grid tells its cells.
    name: str | None = None
    swept: list[str] = Field(default_factory=list)
    cell: str | None = None
    title: str = ""
    job: str | None = None
    is_trial: bool = False
    # A search's trial stops if its best validation PSNR by one of these steps is lower.
    prune_below: dict[int, float] = Field(default_factory=dict)


class SearchSettings(Section):
    trials: PositiveInt | None = None
    seed: NonNegativeInt = Field(default=0, lt=2**31)
    prune: bool = True
    at_once: PositiveInt | None = None


class FirstStage(Section):
    name: str
    model: Spec
    loss: dict[str, Spec]


class Settings(Section):
    choices: dict[str, str | None]
    model: Spec
    attention: Spec
    conv: Spec
    loss: dict[str, Spec]
    recipe: Recipe
    optimizer: Spec
    scheduler: Spec = Field(default_factory=dict)
    augment: Spec = Field(default_factory=dict)
    callbacks: dict[str, Spec]
    metrics: dict[str, Spec]
    data: DataSettings
    trainer: TrainerSettings
    checkpoint: CheckpointSettings
    logger: dict[str, Spec]
    protocol: str
    seed: NonNegativeInt = Field(lt=2**32)
    init_from: str | None
    init_strict: bool = True
    continued_from: str | None = None  # The id of the finished run that this one extends.
    first_stage: FirstStage | None
    vgg: str
    run_dir: Path | None
    runs_dir: Path
    links: dict[str, str] = Field(default_factory=dict)  # Each key that copies another, and that other key.
    # These belong to one command and not to the run, so they are not stored.
    sweep_dir: Path | None = Field(None, exclude=True)
    resume: Path | None = Field(None, exclude=True)
    resume_stale: bool = Field(False, exclude=True)
    repeat: Path | None = Field(None, exclude=True)
    rerun: bool = Field(False, exclude=True)
    dry_run: bool = Field(False, exclude=True)
    study: StudySettings = Field(StudySettings(), exclude=True)
    search: SearchSettings = Field(SearchSettings(), exclude=True)

    @model_validator(mode="after")
    def _adam_is_called_adam(self) -> Self:
        if self.choices["optimizer"] == "adamw" and self.optimizer.get("decoupled_weight_decay") is False:
            self.choices["optimizer"] = "adam"
        return self

    @classmethod
    def parse(cls, config: Mapping[str, Any]) -> Self:
        """Check a resolved config. Data paths are made absolute, so that the run can resume from any folder."""
        start = config.get("init_from")
        tidied = {
            **{key: value for key, value in config.items() if value is not None or key not in USUAL_CHOICES},
            **{group: named_specs(group, config.get(group)) for group in NAMED_GROUPS},
            "choices": {group: _choice_name(name) for group, name in config["choices"].items()},
            "model": without_parts(config),
            "data": with_absolute_paths(config["data"]),
            "init_from": start if start is None or start in BUILT_IN else _absolute(start),
        }
        try:
            return cls.model_validate(tidied)
        except ValidationError as error:
            raise ConfigError(explain_invalid(error, cls)) from None

    def columns(self) -> dict[str, Any]:
        """The run's choices, its seed and whatever else its grid sweeps, with no dots in their names."""
        flat = flatten(self.model_dump(mode="json"))
        swept = {key.replace(".", "_"): flat[key] for key in self.study.swept if key in flat and key != "seed"}
        return {group: name for group, name in self.choices.items() if name} | swept | {"seed": self.seed}

    def run_name(self) -> str:
        columns = self.columns()
        choices = [str(columns[group]) for group in ("model", "attention", "conv", "loss", "data") if group in columns]
        unusual = [str(columns[group]) for group, usual in USUAL_CHOICES.items() if columns.get(group, usual) != usual]
        swept = [
            f"{key}={Path(str(value)).name}" for key, value in columns.items() if key not in (*self.choices, "seed")
        ]
        return "-".join([*choices, *unusual, *swept, f"seed{self.seed}"])

    def network_spec(self) -> Spec:
        """The model with its parts. `attention` and `conv` each hold arguments for the model's class."""
        return self.model | self.attention | self.conv

    def of_first_stage(self, folder: Path) -> Self | None:
        """The run that gives this one its starting weights, unless `init_from` does. It has the same budget."""
        if (stage := self.first_stage) is None or self.init_from is not None:
            return None
        choices = self.choices | {"model": stage.name, "loss": stage.name}
        own = {"model": stage.model, "loss": stage.loss, "choices": choices, "run_dir": folder, "first_stage": None}
        data = self.data.model_copy(update={"unpaired": None, "test_root": []})
        study = self.study.model_copy(update={"prune_below": {}})
        return self.model_copy(update=own | {"data": data, "study": study, "rerun": False, "continued_from": None})

    def ranks(self) -> int:
        ranks = self.trainer.device_count() * self.trainer.num_nodes
        if self.data.batch_size % ranks:
            raise ConfigError(f"data.batch_size={self.data.batch_size} does not divide among {ranks} devices.")
        return ranks


def with_absolute_paths(data: Mapping[str, Any]) -> dict[str, Any]:
    """`hazy` and `clear` stay relative to `root`, if there is one."""

    def in_mix(source: Any) -> Any:
        return with_absolute_paths(source) if isinstance(source, dict) else _absolute(source)

    def absolute(key: str, value: Any) -> Any:
        if key == "sets" and isinstance(value, dict):
            return {name: in_mix(each) for name, each in value.items()}
        if key == "sets" and isinstance(value, list):
            return [in_mix(each) for each in value]
        if key not in DATA_PATHS or value is None:
            return value
        if isinstance(value, list):
            return [_absolute(each) for each in value]
        below_root = key in ("hazy", "clear") and data.get("root") is not None
        return str(Path(str(value)).expanduser()) if below_root else _absolute(value)

    return {key: absolute(key, value) for key, value in data.items()}


def _absolute(path: object) -> str:
    return str(Path(str(path)).expanduser().absolute())


def _choice_name(name: object) -> object:
    return "+".join(map(str, name)) or "none" if isinstance(name, list) else name
