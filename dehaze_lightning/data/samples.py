"""The data sets that the loaders read."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from dehaze_lightning.data.augmenting import Augmentation, albumentations
from dehaze_lightning.data.pairs import Pair, Reader
from dehaze_lightning.errors import DataError
from dehaze_lightning.images.pixels import to_tensor

Augment = Literal["none", "flip", "flip_rotate"]

_ORDER_STREAM, _SAMPLE_STREAM, _AUGMENTATION_STREAM = 0, 1, 2


class Batch(NamedTuple):
    hazy: Tensor
    clear: Tensor
    indices: Tensor  # of the pairs


class PairedCut:
    def __init__(self, side: int, augment: Augment, *, resizes: bool = False) -> None:
        self.side, self.resizes = side, resizes
        fit = albumentations.Resize(side, side, cv2.INTER_AREA) if resizes else albumentations.RandomCrop(side, side)
        flips = {"none": [], "flip": [albumentations.HorizontalFlip(p=0.5)], "flip_rotate": [albumentations.D4(p=1)]}
        self.transform = albumentations.Compose([fit, *flips[augment]], additional_targets={"partner": "image"})

    def __call__(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        named = dict(zip(("image", "partner"), images, strict=False))
        cut = self.transform(**named)
        return [cut[name] for name in named]


class TrainingCrops(Dataset[Batch]):
    """Every crop of a run, in order. Each depends only on the seed and its position.

    So workers, batch size and resuming cannot change what is seen, and neither can the network being trained.
    """

    def __init__(
        self,
        pairs: Sequence[Pair],
        read: Reader,
        *,
        crop: int,
        augment: Augment,
        seed: int,
        resize: bool = False,
        augmentation: Augmentation | None = None,
    ) -> None:
        self.pairs, self.read, self.seed, self.augmentation = pairs, read, seed, augmentation
        self.cut = PairedCut(crop, augment, resizes=resize)
        self._epoch, self._order = -1, np.empty(0, int)

    def __getitem__(self, position: int) -> Batch:
        epoch, place = divmod(position, len(self.pairs))
        if epoch != self._epoch:
            self._epoch = epoch
            self._order = np.random.default_rng([self.seed, _ORDER_STREAM, epoch]).permutation(len(self.pairs))
        index = int(self._order[place])
        rng = np.random.default_rng([self.seed, _SAMPLE_STREAM, position])
        # albumentations ignores the global seeds, and its own would be the same in every worker.
        self.cut.transform.set_random_seed(int(rng.integers(2**31)))
        hazy, clear = self.pairs[index].sample(self.read, self.cut, rng)
        if self.augmentation is not None:
            seed = np.random.default_rng([self.seed, _AUGMENTATION_STREAM, position]).integers(2**31)
            hazy, clear = self.augmentation(hazy, clear, int(seed))
        return Batch(to_tensor(hazy), to_tensor(clear), torch.tensor(index))


class WholeImages(Dataset[Batch]):
    """Pairs for scoring: whole, or their central `crop` pixels a side."""

    def __init__(self, pairs: Sequence[Pair], read: Reader, *, crop: int | None = None) -> None:
        self.pairs, self.read, self.crop = pairs, read, crop

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: int) -> Batch:
        hazy, clear = self.pairs[index].whole(self.read)
        if self.crop is not None:
            top, left = (max(0, side - self.crop) // 2 for side in hazy.shape[:2])
            hazy, clear = (image[top : top + self.crop, left : left + self.crop] for image in (hazy, clear))
        return Batch(to_tensor(hazy), to_tensor(clear), torch.tensor(index))


def as_batch(batch: object) -> Batch:
    """A batch from a user's own loader: hazy and clear images as a pair, or under those names in a dictionary."""
    if isinstance(batch, Batch):
        return batch
    images = [batch.get(name) for name in ("hazy", "clear")] if isinstance(batch, Mapping) else batch
    hazy, clear = images[:2] if isinstance(images, list | tuple) and len(images) >= 2 else (None, None)
    if not (isinstance(hazy, Tensor) and isinstance(clear, Tensor)):
        raise DataError("A batch must be the two tensors (hazy, clear), or a dictionary with those keys.")
    if hazy.shape != clear.shape or hazy.ndim != 4 or hazy.shape[1] != 3 or not hazy.is_floating_point():
        found = f"{tuple(hazy.shape)} and {tuple(clear.shape)} of {hazy.dtype}"
        raise DataError(f"A batch's images must be floats of shape (batch, 3, height, width), not {found}.")
    if clear.min() < -0.01 or clear.max() > 1.01:
        raise DataError(f"A batch's images must lie in [0, 1], but these span {clear.min():g} to {clear.max():g}.")
    return Batch(hazy, clear, torch.full((len(hazy),), -1))
