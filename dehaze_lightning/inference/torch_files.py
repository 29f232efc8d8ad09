"""Reading what `torch.save` wrote, without running any code that the file may hold."""

import pickle
import re
import warnings
from pathlib import Path
from typing import Any

import torch

from dehaze_lightning.errors import Damaged, WeightsError


class _Ignored:
    """Stands in for the NumPy numbers that training scripts save beside their weights, such as the best PSNR."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


def _stand_in(name: str) -> tuple[type, str]:
    return type("Ignored", (_Ignored,), {}), name  # torch keeps one name for each class


_NUMPY = [_stand_in(f"numpy.{name}") for name in ("dtype", "core.multiarray.scalar", "_core.multiarray.scalar")]


def read_torch_file(path: Path) -> Any:
    with path.open("rb") as file, torch.serialization.safe_globals(list(_NUMPY)), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about pickle protocols, in files that are then refused anyway
        try:
            return torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # a damaged archive fails in many ways
            if isinstance(error, pickle.UnpicklingError) and (found := re.search(r"GLOBAL ([\w.]+)", str(error))):
                raise WeightsError(
                    f"{path} holds pickled objects ({found[1]}), which could run code and are not loaded. "
                    "If you trust it, open it with its own code and save the network's state_dict()."
                ) from error
            raise Damaged(f"{path} is damaged, cut short or not a checkpoint.") from error
