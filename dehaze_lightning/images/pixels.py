"""Conversions between bit depths, and between images and the tensors that networks take."""

import numpy as np
import torch
from torch import Tensor

from dehaze_lightning.errors import DataError

UINT8 = np.dtype(np.uint8)
FLOAT32 = np.dtype(np.float32)


def to_depth(image: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Rescale so that white stays white. Conversion to integers rounds and clips."""
    if image.dtype == dtype:
        return image
    scaled = image.astype(np.float32)
    scaled /= _white(image.dtype)
    if dtype.kind == "f":
        return scaled.astype(dtype, copy=False)
    np.clip(scaled, 0, 1, out=scaled)
    scaled *= _white(dtype)
    return np.rint(scaled, out=scaled).astype(dtype)


def to_full_range(image: np.ndarray, bits: int) -> np.ndarray:
    """Stretch values of `bits` bits that are held in a uint16 array, so that their white becomes its white."""
    if bits == 16:
        return image
    return np.rint(np.linspace(0, 65535, 2**bits)).astype(np.uint16)[image]


def check_range(image: np.ndarray) -> None:
    """Refuse pixel values whose scale is unknown, such as floats from 0 to 255."""
    _white(image.dtype)
    if image.dtype.kind == "f" and not (image.min() >= -0.01 and image.max() <= 1.01):  # also false for NaN
        raise DataError(f"float pixels must lie in [0, 1], but these span {image.min():g} to {image.max():g}")


def to_tensor(image: np.ndarray, device: torch.device | None = None) -> Tensor:
    """(3, height, width) in fp32, with channels last in memory. 8-bit pixels travel to a device as bytes."""
    if device is not None and device.type != "cpu" and image.dtype == UINT8:
        return torch.from_numpy(np.require(image, requirements=("C", "W"))).to(device).permute(2, 0, 1) / 255
    return torch.from_numpy(np.require(to_depth(image, FLOAT32), requirements=("C", "W"))).to(device).permute(2, 0, 1)


def to_image(tensor: Tensor, dtype: np.dtype = UINT8) -> np.ndarray:
    pixels = tensor.detach().float().clamp(0, 1).permute(1, 2, 0)
    if dtype == UINT8:  # before leaving the device
        pixels = pixels.mul_(255).round_().byte()
    return to_depth(pixels.contiguous().cpu().numpy(), dtype)


def _white(dtype: np.dtype) -> int:
    if dtype.kind == "f":
        return 1
    if dtype.kind == "u" and dtype.itemsize <= 2:
        return int(np.iinfo(dtype).max)
    raise DataError(f"pixels must be uint8, uint16 or float, not {dtype}")
