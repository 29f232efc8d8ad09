"""Model files that describe their own architecture."""

import json
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from dehaze_lightning.config.specs import Spec, build, check_trusted
from dehaze_lightning.errors import WeightsError
from dehaze_lightning.inference.authors.conversion import convert
from dehaze_lightning.inference.torch_files import read_torch_file
from dehaze_lightning.storage import FORMAT_VERSION, check_format, write_bytes

WEIGHTS_NAME = "model.safetensors"
HEADER_KEY = "dehaze_lightning"  # in a checkpoint's dictionary, and in a weights file's metadata
BUILT_IN: dict[str, Spec | Path] = {
    "starter": Path(__file__).with_name("starter.safetensors"),
    "dcp": {"_target_": "dehaze_lightning.networks.baselines.dcp.DCP"},
    "identity": {"_target_": "torch.nn.Identity"},
}


def model_header(network: Spec, **extras: object) -> dict[str, object]:
    """What a file needs beside its tensors. Settings that affect inference are arguments of the network."""
    return {"format_version": FORMAT_VERSION, "network": network, **extras}


def save_weights(path: Path, state: Mapping[str, Tensor], header: Mapping[str, object]) -> None:
    # Copies, because safetensors refuses tensors that share memory, as tied weights do.
    tensors = {name: tensor.cpu().clone(memory_format=torch.contiguous_format) for name, tensor in state.items()}
    write_bytes(path, safetensors.torch.save(tensors, {HEADER_KEY: json.dumps(header)}))


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Load one of our checkpoints without running any code that the file may hold."""
    checkpoint = read_torch_file(path)
    if not isinstance(checkpoint, dict) or HEADER_KEY not in checkpoint:
        raise WeightsError(f"{path} was not written by dehaze-lightning.")
    _header_of(checkpoint, path)
    return checkpoint


def checkpoint_weights(checkpoint: Mapping[str, Any]) -> dict[str, Tensor]:
    """The weights that validation scored: the moving average, if the run kept one."""
    prefix = checkpoint[HEADER_KEY]["weights_prefix"]
    return {
        key.removeprefix(prefix): value for key, value in checkpoint["state_dict"].items() if key.startswith(prefix)
    }


def read_weights(model: str | PathLike[str]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The header and the tensors of a built-in name, a run folder, a file of ours, or an author's checkpoint."""
    source = BUILT_IN.get(model, model) if isinstance(model, str) else model
    if isinstance(source, dict):
        return model_header(source), {}
    path = _model_file(Path(source).expanduser())
    if path.suffix.lower() == ".safetensors":
        header, contents = _read_safetensors(path)
        if header is not None:
            return header, contents
    else:
        contents = read_torch_file(path)
        if isinstance(contents, dict) and HEADER_KEY in contents:
            return _header_of(contents, path), checkpoint_weights(contents)
    spec, state = convert(contents, path)
    return model_header(spec), state


def _header_of(checkpoint: Mapping[str, Any], path: Path) -> dict[str, Any]:
    check_format(checkpoint[HEADER_KEY].get("format_version"), path)
    return checkpoint[HEADER_KEY]


def open_network(model: str | PathLike[str], *, trust: Sequence[str] = ()) -> nn.Module:
    """In eval mode."""
    return build_network(*read_weights(model), str(model), trust=trust)


def build_network(
    header: Mapping[str, Any], state: Mapping[str, Tensor], path: str, *, trust: Sequence[str] = ()
) -> nn.Module:
    check_trusted(header["network"], trust, path)
    with torch.random.fork_rng(devices=[]):  # loading must not move the caller's random stream
        network = build(header["network"], path)
    try:
        network.load_state_dict(state)
    except RuntimeError as error:
        raise WeightsError(f"{path} does not fit the architecture that it names: {str(error)[:300]}") from error
    return network.eval()


def _model_file(path: Path) -> Path:
    if path.is_file():
        return path
    if not path.is_dir():
        names = ", ".join(BUILT_IN)
        raise WeightsError(f"No model at {path}. Give a run folder, a weights file, or one of: {names}.")
    if (path / WEIGHTS_NAME).is_file():
        return path / WEIGHTS_NAME
    if checkpoints := sorted(path.glob("checkpoints/*.ckpt")):
        raise WeightsError(f"The run in {path} has not finished. To use it as it is, give {checkpoints[0]}.")
    raise WeightsError(f"{path} is not a run folder: it has no {WEIGHTS_NAME}.")


def _read_safetensors(path: Path) -> tuple[dict[str, Any] | None, dict[str, Tensor]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            state = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    except safetensors.SafetensorError as error:
        raise WeightsError(f"{path} is damaged or is not a safetensors file: {error}") from error
    if HEADER_KEY not in metadata:
        return None, state
    header = json.loads(metadata[HEADER_KEY])
    check_format(header.get("format_version"), path)
    return header, state
