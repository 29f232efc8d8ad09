"""Applying a user's augmentation to both images of a pair."""

import copy
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from dehaze_lightning.errors import ConfigError
from dehaze_lightning.images.pixels import FLOAT32, UINT8, to_depth, to_image, to_tensor
from dehaze_lightning.randomness import seeded

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # Importing it would otherwise ask the network for a newer version.
import albumentations

__all__ = ["Augmentation", "albumentations"]


class Augmentation:
    """Wraps an albumentations pipeline, or a function from a hazy and a clear tensor to the same.

    In a pipeline, whatever moves pixels is applied to both images, and whatever only changes their values, such as
    noise, to the hazy one. A pipeline that declares an additional image target gets the clear image as that instead.
    """

    def __init__(self, transform: Any) -> None:
        if isinstance(transform, albumentations.BasicTransform | albumentations.BaseCompose):
            if not isinstance(transform, albumentations.Compose):
                transform = albumentations.Compose([transform])
            transform = copy.deepcopy(transform)
            declared = [name for name, kind in transform.additional_targets.items() if kind == "image"]
            self.clear_key = declared[0] if declared else "partner"
            if not declared:
                transform.strict = False  # A strict pipeline refuses a target that only some of its transforms know.
                _share_geometry(transform, self.clear_key)
        elif not callable(transform):
            raise ConfigError(f"augment must be an albumentations pipeline or a function, not {transform!r}.")
        self.transform: Callable[..., Any] = transform

    def __call__(self, hazy: np.ndarray, clear: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The result depends on `seed` alone, whichever generator the transform draws from."""
        with seeded(seed):
            if isinstance(self.transform, albumentations.Compose):
                self.transform.set_random_seed(seed)
                # The images may be views of the cache, so transforms get copies, at a depth that they all take.
                depth = UINT8 if hazy.dtype == clear.dtype == UINT8 else FLOAT32
                made = self.transform(
                    image=to_depth(hazy, depth).copy(), **{self.clear_key: to_depth(clear, depth).copy()}
                )
                return made["image"], made[self.clear_key]
            tensors = [to_tensor(image).clone() for image in (hazy, clear)]
            if any(kind.__module__.startswith("torchvision") for kind in type(self.transform).__mro__):
                from torchvision.tv_tensors import Image

                tensors = [Image(each) for each in tensors]  # Of two plain tensors, it would transform only the first.
            hazy_tensor, clear_tensor = self.transform(*tensors)
            return to_image(hazy_tensor, FLOAT32), to_image(clear_tensor, FLOAT32)


def _share_geometry(transform: Any, key: str) -> None:
    if isinstance(transform, albumentations.BaseCompose):
        for each in transform.transforms:
            _share_geometry(each, key)
    elif isinstance(transform, albumentations.DualTransform):
        transform.add_targets({key: "image"})
