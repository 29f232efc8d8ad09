"""`init_from`: starting a run from another's weights."""

from pathlib import Path

from torch import nn

from dehaze_lightning.errors import WeightsError
from dehaze_lightning.inference.weights import read_weights
from dehaze_lightning.layers.capabilities import capabilities_of
from dehaze_lightning.storage import weights_digest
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
    return start_from(network, settings.init_from)


def start_from(network: nn.Module, model: str | Path) -> str:
    """A network that extends another, and names its class as `starts_from`, also takes that one's weights."""
    header, state = read_weights(model)
    expected = {name: tensor.shape for name, tensor in network.state_dict().items()}
    given = {name: tensor.shape for name, tensor in state.items()}
    base = capabilities_of(network).starts_from
    if base is not None and header["network"]["_target_"] == f"{base.__module__}.{base.__name__}":
        expected = {name: shape for name, shape in expected.items() if name in given}
    if misfits := sorted({name for name, _ in expected.items() ^ given.items()}):
        raise WeightsError(
            f"init_from={model} is another network: {len(misfits)} tensors differ, such as {misfits[0]}. "
            "Choose the model, attention and conv that it was trained with."
        )
    network.load_state_dict(network.state_dict() | state)
    return weights_digest(state)
