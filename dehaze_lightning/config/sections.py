"""Checking a section of the settings, and explaining what is wrong with it."""

from pydantic import BaseModel, ConfigDict, ValidationError

from dehaze_lightning.errors import unknown_setting


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


def explain_invalid(error: ValidationError, root: type[BaseModel]) -> str:
    """One line for each key that is wrong."""
    problems = {}
    for problem in error.errors():
        # Below a section's field, the location names the members of a union, not keys.
        key = ".".join(map(str, problem["loc"][:2]))
        if problem["type"] == "extra_forbidden":
            name, dot, _ = key.partition(".")
            section: object = root.model_fields[name].annotation if dot else root
            problems[key] = unknown_setting(key, getattr(section, "model_fields", ()))
        elif problem["type"] in ("value_error", "missing"):
            problems[key] = f"{key}: {problem['msg'].removeprefix('Value error, ')}."
        else:
            problems[key] = f"{key}={problem['input']}: {problem['msg']}."
    return "\n".join(problems.values())
