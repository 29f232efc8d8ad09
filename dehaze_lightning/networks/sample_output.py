"""A few numbers that stand for what a network computes, so that a later change to its code can be noticed."""

import math
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from dehaze_lightning.errors import ConfigError
from dehaze_lightning.networks.any_size import AnySize
from dehaze_lightning.randomness import seeded
from dehaze_lightning.speed.compiling import compiled_for

ODD_SIZE = (45, 38)  # No network divides these evenly, so its padding is exercised too.
ROUNDING_MARGIN = 4
_SAME_OUTPUT = 2e-4  # As an RMS difference, this is a twentieth of an 8-bit level.
_SKETCH_LENGTH = 8
_SIGNS = 2**16


def noise(*shape: int, seed: int = 0) -> Tensor:
    """Uniform in [0, 1), in float64. NumPy's legacy generator is promised never to change."""
    return torch.from_numpy(np.random.RandomState(seed).random_sample(shape))


def sample_images(count: int, size: Sequence[int], seed: int = 0) -> Tensor:
    """Smooth patches of colour with fine texture on them, in float64, reaching both black and white."""
    patches = nn.functional.interpolate(noise(count, 3, 4, 4, seed=seed), tuple(size), mode="bilinear")
    return (1.1 * patches + 0.2 * noise(count, 3, *size, seed=seed + 1) - 0.15).clamp(0, 1)


def sketch(tensors: Iterable[Tensor]) -> list[float]:
    """A count sketch: the distance between two sketches estimates the RMS difference between their tensors."""
    sums, count = torch.zeros(_SKETCH_LENGTH, dtype=torch.float64), 0
    for tensor in tensors:
        for piece in tensor.detach().cpu().flatten().split(_SIGNS):
            signed = piece.double() * _signs()[count % _SIGNS :][: len(piece)]
            sums += nn.functional.pad(signed, (0, -len(piece) % _SKETCH_LENGTH)).view(-1, _SKETCH_LENGTH).sum(0)
            count += len(piece)
    # JSON has no place for values that are not finite.
    return (sums / math.sqrt(max(1, count))).nan_to_num(1e30, 1e30, -1e30).tolist()


@cache
def _signs() -> Tensor:
    with torch.inference_mode(False):
        return (2 * (noise(_SIGNS) < 0.5).double() - 1).repeat(2)


def jittered(images: Tensor, attempt: int) -> Tensor:
    """The images as another CPU's rounding might have left them. Attempt 0 leaves them as they are."""
    return images * (1 + 4e-7 * (noise(*images.shape, seed=attempt) - 0.5)) if attempt else images


def sample_output(network: nn.Module, attempt: int = 0) -> list[float] | None:
    """The sketch of the output for one fixed image, on the CPU in fp32, or nothing if the network refuses the image."""
    with seeded(0), torch.no_grad(), torch.autocast("cpu", enabled=False), compiled_for(None):
        try:
            return sketch([AnySize(network)(jittered(sample_images(1, ODD_SIZE), attempt).float())])
        except ConfigError:
            return None


def gives_output(network: nn.Module, then: Sequence[float]) -> bool:
    """Whether the network still gives this sample output.

    Some networks magnify rounding, as one that takes the phase of a spectrum does. They are allowed as much as that.
    """
    if (now := sample_output(network)) is None:
        return False
    if (distance := math.dist(now, then)) <= _SAME_OUTPUT * max(1, math.hypot(*then)):
        return True
    return distance <= ROUNDING_MARGIN * max(math.dist(now, sample_output(network, n) or now) for n in (1, 2, 3))
