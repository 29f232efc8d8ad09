"""Readable names for the columns of `dehaze figure`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from dehaze_lightning.errors import ConfigError, DehazeError
from dehaze_lightning.inference.weights import BUILT_IN
from dehaze_lightning.run_files import RunFiles
from dehaze_lightning.storage import read_document
from dehaze_lightning.studies.report.findings import Row
from dehaze_lightning.studies.report.paper_names import paper_name, paper_title


def headings_for(models: Sequence[str], renames: Sequence[str]) -> list[str]:
    """A run goes by its network and by the choices that tell it from the other runs. A file goes by its own name.

    Each of `renames` is MODEL=TEXT.
    """
    choices = [_choices(model) for model in models]
    headings = [_heading(model, own, choices) for model, own in zip(models, choices, strict=True)]
    given = dict(_renamed(rename, models) for rename in renames)
    return [
        given.get(model, heading if headings.count(heading) == 1 else f"{heading} ({_place(model, models)})")
        for model, heading in zip(models, headings, strict=True)
    ]


def _choices(model: str) -> Mapping[str, str]:
    """Nothing for a model that is not a run. A damaged record costs only the name."""
    path = Path(model).expanduser()
    with suppress(DehazeError, KeyError):
        if model not in BUILT_IN and (result := read_document(RunFiles(path).result)):
            chosen = {group: str(option) for group, option in result["choices"].items() if option is not None}
            return chosen | {"seed": str(result["seed"])}
    return {}


def _heading(model: str, own: Mapping[str, str], all_choices: Sequence[Mapping[str, str]]) -> str:
    if "model" not in own:
        path = Path(model).expanduser()
        return paper_name("model", path.absolute().name if path.is_dir() else path.stem)
    rivals = [other for other in all_choices if other.get("model") == own["model"]]
    levels = {key: own[key] for key in own if any(other.get(key, own[key]) != own[key] for other in rivals)}
    return paper_title(Row(own["model"], levels={"model": own["model"]} | levels))


def _place(model: str, models: Sequence[str]) -> str:
    """The last part of a model's path that none of the other paths has."""
    others = {part for other in models if other != model for part in Path(other).parts}
    return next((part for part in reversed(Path(model).parts) if part not in others), model)


def _renamed(rename: str, models: Sequence[str]) -> tuple[str, str]:
    """Both a run's folder and a heading may hold = signs, so each one is tried as the divider."""
    for place in (index for index, letter in enumerate(rename) if letter == "="):
        for model in models:
            if Path(rename[:place]).expanduser() == Path(model).expanduser():
                return model, rename[place + 1 :]
    raise ConfigError(f"--name takes one of the models and its heading, as in --name {models[0]}=Ours, not {rename}.")
