"""A run's settings, checked. Their defaults and meanings are in `conf/`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from dehaze_lightning.config.specs import Spec, flatten, unknown_arguments
from dehaze_lightning.data.module import DataSettings
from dehaze_lightning.errors import ConfigError, unknown_setting
from dehaze_lightning.inference.weights import BUILT_IN
from dehaze_lightning.networks.parts import without_parts

DATA_PATH_KEYS = ("root", "hazy", "clear", "test_root", "test_part", "depth", "unpaired")
_PRECISION_NAMES = {"32": "32-true", "fp32": "32-true", "bf16": "bf16-mixed", "16": "16-mixed", "fp16": "16-mixed"}

Fraction = Annotated[float, Field(ge=0, lt=1)]
Precision = Annotated[
    Literal["auto", "32-true", "bf16-mixed", "16-mixed"],
    BeforeValidator(lambda name: _PRECISION_NAMES.get(str(name), name)),
]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Recipe(_Section):
    epochs: PositiveInt
    epoch_size: PositiveInt | None
    warmup_epochs: NonNegativeFloat
    frozen_bn_epochs: NonNegativeFloat
    validate_every_epochs: PositiveFloat
    lr: PositiveFloat
    final_lr_ratio: float = Field(ge=0, le=1)
    drop_every_epochs: PositiveFloat | None
    drop_factor: float = Field(gt=0, le=1)
    betas: tuple[Fraction, Fraction]
    weight_decay: NonNegativeFloat
    decoupled_weight_decay: bool
    anneal_weight_decay: bool
    ema_decay: Fraction | None

    @model_validator(mode="after")
    def _phases_fit(self) -> Self:
        if self.warmup_epochs >= self.epochs or self.frozen_bn_epochs >= self.epochs:
            raise ValueError(
                "warmup_epochs and frozen_bn_epochs must be fewer than epochs. "
                "To shorten a whole recipe, set trainer.max_steps or trainer.max_epochs"
            )
        return self


class TrainerSettings(_Section):
    max_steps: PositiveInt | None
    max_epochs: PositiveInt | None
    val_every_steps: PositiveInt | None
    log_every_n_steps: PositiveInt
    accumulate_grad_batches: PositiveInt
    gradient_clip_val: NonNegativeFloat | None
    accelerator: Literal["auto", "cpu", "gpu", "cuda", "mps"]
    devices: PositiveInt
    num_nodes: PositiveInt
    precision: Precision
    memory_format: Literal["auto", "channels_last", "contiguous"]
    activation_checkpointing: Literal["auto"] | bool
    compile: Literal["auto"] | bool
    enable_progress_bar: bool

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        if self.max_steps and self.max_epochs:
            raise ValueError("set max_steps or max_epochs, not both")
        return self


class CheckpointSettings(_Section):
    every_steps: PositiveInt | None
    every_minutes: PositiveFloat | None


class StudySettings(_Section):
    """All but `models` is what a grid tells its cells."""

    models: dict[str, str] = {}
    name: str | None = None
    swept: list[str] = []
    cell: str | None = None
    title: str = ""
    crew: str | None = None
    slots: PositiveInt = 1


class FirstStage(_Section):
    name: str
    model: Spec
    loss: dict[str, Spec]


class Settings(_Section):
    choices: dict[str, str | None]
    model: Spec
    attention: Spec
    conv: Spec
    loss: dict[str, Spec]
    recipe: Recipe
    data: DataSettings
    trainer: TrainerSettings
    checkpoint: CheckpointSettings
    logger: Spec
    protocol: str
    seed: NonNegativeInt = Field(lt=2**32)
    init_from: str | None
    first_stage: FirstStage | None
    vgg: str
    run_dir: Path | None
    runs_dir: Path
    # These belong to one command and not to the run, so they are not stored.
    sweep_dir: Path | None = Field(None, exclude=True)
    resume: Path | None = Field(None, exclude=True)
    repeat: Path | None = Field(None, exclude=True)
    rerun: bool = Field(False, exclude=True)
    dry_run: bool = Field(False, exclude=True)
    study: StudySettings = Field(StudySettings(), exclude=True)

    @model_validator(mode="after")
    def _batch_divides(self) -> Self:
        if self.data.batch_size % (ranks := self.trainer.devices * self.trainer.num_nodes):
            raise ConfigError(f"data.batch_size={self.data.batch_size} does not divide among {ranks} devices.")
        return self

    @classmethod
    def parse(cls, config: Mapping[str, Any]) -> Self:
        """Check a resolved config. Data paths are made absolute, so that the run can resume from any folder."""
        data = {
            key: _absolute(config["data"], key) if key in DATA_PATH_KEYS and value is not None else value
            for key, value in config["data"].items()
        }
        start = config.get("init_from")
        start = start if start is None or start in BUILT_IN else _absolute(config, "init_from")
        try:
            return cls.model_validate({**config, "model": without_parts(config), "data": data, "init_from": start})
        except ValidationError as error:
            raise ConfigError(_explain(error)) from None

    def columns(self) -> dict[str, Any]:
        """The run's choices, its seed and whatever else its grid sweeps, with no dots in their names."""
        flat = flatten(self.model_dump(mode="json"))
        swept = {key.replace(".", "_"): flat[key] for key in self.study.swept if key in flat and key != "seed"}
        return {group: name for group, name in self.choices.items() if name} | swept | {"seed": self.seed}

    def run_name(self) -> str:
        columns = self.columns()
        choices = [str(columns[group]) for group in ("model", "attention", "conv", "loss", "data") if group in columns]
        swept = [
            f"{key}={Path(str(value)).name}" for key, value in columns.items() if key not in (*self.choices, "seed")
        ]
        return "-".join([*choices, *swept, f"seed{self.seed}"])

    def network_spec(self) -> Spec:
        """The model with its parts. `attention` and `conv` each hold arguments for the model's class."""
        return self.model | self.attention | self.conv

    def of_first_stage(self, folder: Path) -> Self | None:
        """The run that gives this one its starting weights, unless `init_from` does. It has the same budget."""
        if (stage := self.first_stage) is None or self.init_from is not None:
            return None
        choices = self.choices | {"model": stage.name, "loss": stage.name}
        own = {"model": stage.model, "loss": stage.loss, "choices": choices, "run_dir": folder}
        data = self.data.model_copy(update={"unpaired": None})
        return self.model_copy(update=own | {"data": data, "first_stage": None, "rerun": False})

    def check_parts(self) -> None:
        """Imports the model's class, which reading a stored run must not do."""
        for group, parts in (("attention", self.attention), ("conv", self.conv)):
            if "_target_" in self.model and unknown_arguments({"_target_": self.model["_target_"], **parts}, "model"):
                raise ConfigError(f"model={self.choices['model']} cannot use {group}={self.choices[group]}.")


def _absolute(data: Mapping[str, Any], key: str) -> str:
    path = Path(str(data[key])).expanduser()
    below_root = key in ("hazy", "clear") and data.get("root") is not None
    return str(path if below_root else path.absolute())


def _explain(error: ValidationError) -> str:
    problems = {}
    for problem in error.errors():
        # Below a section's field, the location names the members of a union, not keys.
        key = ".".join(map(str, problem["loc"][:2]))
        if problem["type"] == "extra_forbidden":
            problems[key] = unknown_setting(key, _fields_beside(key))
        elif problem["type"] in ("value_error", "missing"):
            problems[key] = f"{key}: {problem['msg'].removeprefix('Value error, ')}."
        else:
            problems[key] = f"{key}={problem['input']}: {problem['msg']}."
    return "\n".join(problems.values())


def _fields_beside(key: str) -> list[str]:
    name, dot, _ = key.partition(".")
    section: object = Settings.model_fields[name].annotation if dot else Settings
    return list(getattr(section, "model_fields", ()))
