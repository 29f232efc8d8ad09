"""Reading one item of a user's own Dataset as two images, the same for the same seed."""

import random
import threading
from collections.abc import Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch

from dehaze_lightning.data.folders.names import ALL_ROLES, folder_role
from dehaze_lightning.errors import DataError, explain
from dehaze_lightning.images.pixels import FLOAT32, check_range
from dehaze_lightning.metrics.ssim import WINDOW
from dehaze_lightning.randomness import seeded

_SEARCH_DEPTH, _SEARCH_WIDTH = 6, 64  # how far into a Dataset's attributes, and its lists, generators are looked for
_RANGE_HINT = "Give uint8, uint16, or floats in [0, 1], and leave any normalising to the network."
_GLOBAL_GENERATORS = threading.RLock()


class Item(NamedTuple):
    hazy: np.ndarray
    clear: np.ndarray
    name: str | None
    scene: str | None


class Items:
    """A map-style Dataset whose random choices follow from a seed."""

    def __init__(self, dataset: Any, label: str) -> None:
        self.dataset, self.label = dataset, label
        self._generators = list(_generators(dataset, _SEARCH_DEPTH, set()))

    def read(self, index: int, seed: int) -> Item:
        where = f"Item {index} of {self.label}"
        with _GLOBAL_GENERATORS, seeded(seed):
            for number, generator in enumerate(self._generators):
                _reseed(generator, (seed + number + 1) % 2**32)
            try:
                given = self.dataset[index]
            except Exception as error:
                if explain(error) is None:
                    error.add_note(f"{where} could not be read.")
                raise
        hazy, clear = (_as_image(each, f"{where}: the {role} image") for role, each in _sides(given, where).items())
        if hazy.shape != clear.shape:
            sizes = [f"{image.shape[1]}x{image.shape[0]}" for image in (hazy, clear)]
            raise DataError(f"{where}: the hazy image is {sizes[0]}, but the clear one is {sizes[1]}.")
        labels = [given.get(key) if isinstance(given, Mapping) else None for key in ("name", "scene")]
        name, scene = (
            None if each is None else str(each.tolist() if torch.is_tensor(each) else each) for each in labels
        )
        return Item(hazy, clear, name, scene)


def _sides(item: object, where: str) -> dict[str, object]:
    if isinstance(item, Mapping):
        found = {}
        for key, value in item.items():
            role, rest = folder_role(str(key), ALL_ROLES) or (None, "")
            if role and not rest and (role not in found or key == role):
                found[role] = value
        if len(found) < 2:
            raise DataError(f"{where} needs the keys hazy and clear, and has {', '.join(map(str, item)) or 'none'}.")
        return {"hazy": found["hazy"], "clear": found["clear"]}
    if isinstance(item, tuple | list) and len(item) >= 2:
        return {"hazy": item[0], "clear": item[1]}
    raise DataError(f"{where} is a {type(item).__name__}. It must be (hazy, clear), or a dictionary with those keys.")


def _as_image(given: Any, what: str) -> np.ndarray:
    """(height, width, 3), from a tensor, an array or a PIL image, with its channels first or last, or grey."""
    if torch.is_tensor(given):
        given = (given.detach().float() if given.is_floating_point() else given).cpu().numpy()
    elif hasattr(given, "getbands"):  # a PIL image, of which `convert` would clip one that has more than 8 bits
        given = np.asarray(given if given.mode.startswith(("I", "F")) else given.convert("RGB"))
    if not isinstance(given, np.ndarray):
        raise DataError(f"{what} is a {type(given).__name__}. It must be a tensor, an array or a PIL image.")
    image = given[..., None] if given.ndim == 2 else given
    if image.ndim == 3 and image.shape[0] in (1, 3):
        image = image.transpose(1, 2, 0)
    if image.ndim != 3 or image.shape[2] not in (1, 3) or min(image.shape[:2]) < WINDOW:
        raise DataError(
            f"{what} has the shape {given.shape}. It must be (3, height, width), (height, width, 3) or grey, "
            f"and at least {WINDOW} pixels a side."
        )
    try:
        check_range(image)
    except DataError as error:
        raise DataError(f"{what}: {error}. {_RANGE_HINT}") from None
    image = np.broadcast_to(image, (*image.shape[:2], 3))
    return np.array(
        image, FLOAT32 if image.dtype.kind == "f" else None, order="C"
    )  # a copy, which the Dataset cannot change


def _generators(value: object, depth: int, seen: set[int]) -> Iterator[object]:
    """The random generators that an object keeps for itself, and which the global seeds therefore do not reach."""
    if id(value) in seen or isinstance(value, str | bytes | type | ModuleType | np.ndarray | torch.Tensor):
        return
    seen.add(id(value))
    kinds = np.random.Generator | np.random.RandomState | random.Random | torch.Generator
    if isinstance(value, kinds) or hasattr(type(value), "set_random_seed"):  # the last is albumentations' way
        yield value
    elif depth:
        held = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
        members: Sequence[object] = list(held) if len(held) <= _SEARCH_WIDTH else []
        for member in (*members, *getattr(value, "__dict__", {}).values()):
            yield from _generators(member, depth - 1, seen)


def _reseed(generator: Any, seed: int) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    elif isinstance(generator, torch.Generator):
        generator.manual_seed(seed)
    elif isinstance(generator, np.random.RandomState | random.Random):
        generator.seed(seed)
    else:
        generator.set_random_seed(seed)
