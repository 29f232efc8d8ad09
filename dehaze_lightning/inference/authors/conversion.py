"""From an author's checkpoint to our network's spec and state."""

import re
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from dehaze_lightning.config.specs import Spec, build
from dehaze_lightning.errors import ConfigError, WeightsError
from dehaze_lightning.inference.authors.families import DEHAZEFORMER, FAMILIES, GUNET
from dehaze_lightning.inference.authors.renaming import Family, State
from dehaze_lightning.terminal import counted

_WRAPPERS = ("params_ema", "params", "state_dict", "model", "model_state_dict")
_PREFIXES = re.compile(r"^(module\.|_orig_mod\.)+")  # of DataParallel and torch.compile


def convert(checkpoint: object, path: Path) -> tuple[Spec, dict[str, Tensor]]:
    """Every tensor of the network must be there, and no other."""
    state = _unwrap(checkpoint)
    family = next((family for family in FAMILIES if family.signature in state), None)
    if family is None:
        names = ", ".join(family.name for family in FAMILIES)
        raise WeightsError(f"{path} was not written by dehaze-lightning, and holds no weights of: {names}.")
    if isinstance(checkpoint, Mapping) and "wd_scheduler" in checkpoint and family not in (GUNET, DEHAZEFORMER):
        raise WeightsError(
            f"{path} is from the gUNet repository's variant of {family.name}, which has the authors' tensors but "
            "scales its images differently. Only the authors' own is supported."
        )
    try:
        spec = {"_target_": f"dehaze_lightning.networks.{family.network}", **family.sizes(state)}
        with torch.device("meta"):
            expected = build(spec, family.name).state_dict()
        renamed = {ours: theirs for theirs in state if (ours := family.rename(theirs)) is not None}
    except (LookupError, ValueError, TypeError, ConfigError) as error:
        raise WeightsError(f"{path} looks like {family.name}, but is incomplete or a variant: {error}") from error
    converted = {ours: _arranged(ours, state[theirs], expected.get(ours)) for ours, theirs in renamed.items()}
    for name in expected.keys() - converted.keys():
        if name.endswith((".num_batches_tracked", ".usage_gap", ".patience")):  # optional to the authors, or ours
            converted[name] = torch.zeros_like(expected[name], device="cpu")
    _check(family, path, expected, converted, renamed)
    return spec, converted


def _unwrap(checkpoint: object) -> dict[str, Tensor]:
    if not isinstance(checkpoint, Mapping):
        return {}
    for wrapper in _WRAPPERS:
        if isinstance(checkpoint.get(wrapper), Mapping):
            return _unwrap(checkpoint[wrapper])
    return {_PREFIXES.sub("", str(key)): value for key, value in checkpoint.items() if isinstance(value, Tensor)}


def _arranged(name: str, tensor: Tensor, expected: Tensor | None) -> Tensor:
    """A 1x1 convolution of theirs may be a linear layer of ours, and our tables of position bias are by head."""
    tensor = tensor.t() if name.endswith(".bias.table") and tensor.ndim == 2 else tensor
    if expected is None or tensor.squeeze().shape != expected.squeeze().shape:
        return tensor
    return tensor.reshape(expected.shape).to(expected.dtype)


def _check(family: Family, path: Path, expected: State, given: State, their_names: Mapping[str, str]) -> None:
    faults = {
        "unknown": [their_names[name] for name in given if name not in expected],
        "missing": [name for name in expected if name not in given],
        "misshapen": [
            their_names[name] for name in given if name in expected and given[name].shape != expected[name].shape
        ],
    }
    found = [f"{counted(len(names), f'{kind} tensor')}, such as {names[0]}" for kind, names in faults.items() if names]
    if found:
        raise WeightsError(f"{path} looks like {family.name}, but is incomplete or a variant: {'; '.join(found)}.")
