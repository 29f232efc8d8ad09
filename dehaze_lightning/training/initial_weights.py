"""`init_from`: starting a run from another's weights."""

from collections.abc import Mapping
from pathlib import Path

from torch import Size, Tensor, nn

from dehaze_lightning.errors import WeightsError
from dehaze_lightning.inference.weights import read_weights
from dehaze_lightning.layers.capabilities import capabilities_of
from dehaze_lightning.storage import weights_digest
from dehaze_lightning.terminal import counted, listing, say
from dehaze_lightning.training.run_folder import RunFolder
from dehaze_lightning.training.settings import Settings


def load_initial_weights(network: nn.Module, settings: Settings) -> str | None:
    """Returns what identifies the weights in the run's identity."""
    if settings.init_from is None:
        return None
    if settings.run_dir is not None and not Path(settings.init_from).exists() and not settings.rerun:
        folder = RunFolder(settings.run_dir.expanduser())
        if folder.last.exists() and (result := folder.read_result()):  # a run that has begun no longer needs them
            return result["identity"].get("init_from")
    return start_from(network, settings.init_from, strict=settings.init_strict)


def start_from(network: nn.Module, model: str | Path, *, strict: bool = True) -> str:
    """A network that extends another, and names its class as `starts_from`, also takes that one's weights."""
    try:
        header, state = read_weights(model)
    except WeightsError:  # The tensors of an unknown architecture may still be this network's.
        header, state = read_weights(model, recognise=False)
    expected = {name: tensor.shape for name, tensor in network.state_dict().items()}
    if not strict:
        state = _fitting_part(state, expected, model)
        expected = {name: shape for name, shape in expected.items() if name in state}
    given = {name: tensor.shape for name, tensor in state.items()}
    base = capabilities_of(network).starts_from
    if base is not None and (header["network"] or {}).get("_target_") == f"{base.__module__}.{base.__name__}":
        expected = {name: shape for name, shape in expected.items() if name in given}
    if misfits := sorted({name for name, _ in expected.items() ^ given.items()}):
        raise WeightsError(
            f"init_from={model} is another network: {len(misfits)} tensors differ, such as {misfits[0]}. "
            "Choose the model, attention and conv that it was trained with, or take what fits with init_strict=false."
        )
    network.load_state_dict(network.state_dict() | state)
    return weights_digest(state)


def _fitting_part(state: Mapping[str, Tensor], expected: Mapping[str, Size], model: str | Path) -> dict[str, Tensor]:
    taken = {name: tensor for name, tensor in state.items() if expected.get(name) == tensor.shape}
    if not any(tensor.is_floating_point() for tensor in taken.values()):
        raise WeightsError(f"init_from={model} has no tensor with the name and shape of one of this network's.")
    say(f"Took {len(taken)} of the network's {counted(len(expected), 'tensor')} from {model}.")
    for title, names in (("Left as initialised", expected), ("Not used from the file", state)):
        if layers := list(dict.fromkeys(name.rpartition(".")[0] or name for name in names if name not in taken)):
            say(f"{title}:\n{listing(layers, 40)}")
    return taken
