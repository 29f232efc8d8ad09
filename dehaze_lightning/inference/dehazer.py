"""A trained network as a function from image to image."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from dehaze_lightning.errors import DataError, WeightsError
from dehaze_lightning.hardware import pick_device
from dehaze_lightning.images.pixels import check_range, to_image, to_tensor

MAX_MEGAPIXELS = 25  # images are processed whole, and memory grows with their area


class Dehazer:
    """Runs on whole images, in fp32."""

    def __init__(self, network: nn.Module, *, device: str = "auto") -> None:
        self.device = pick_device(device)
        self.network = network.to(self.device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """Dehaze an RGB array, height x width x 3: uint8, uint16, or float in [0, 1]. Shape and dtype are kept."""
        image = np.asarray(image)
        if image.ndim != 3 or image.shape[2] != 3 or image.size == 0:
            raise DataError(f"expected an RGB array of height x width x 3, not one of shape {image.shape}")
        check_size(*image.shape[:2])
        check_range(image)
        return to_image(self.run(to_tensor(image)[None])[0], image.dtype)

    def run(self, hazy: Tensor) -> Tensor:
        """Dehaze a batch, (batch, 3, height, width) in [0, 1]. The result is on `self.device`, and not clamped."""
        with torch.inference_mode(), full_precision(self.device):
            output = self.network(hazy.to(self.device, memory_format=torch.channels_last))
        if not output.isfinite().all():
            raise WeightsError("the model's output is not finite: its weights have diverged")
        return output


def check_size(height: int, width: int) -> None:
    if height * width > MAX_MEGAPIXELS * 10**6:
        raise DataError(f"{width}x{height} is over the limit of {MAX_MEGAPIXELS} megapixels")


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Real fp32: no autocast, and none of the 10-bit TF32 that cuDNN's convolutions use by default."""
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    before, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
    try:
        with torch.autocast(device.type, enabled=False):
            yield
    finally:
        convolutions.fp32_precision = before
