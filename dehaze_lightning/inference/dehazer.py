"""A trained network as a function from image to image."""

import math
from functools import cached_property
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from dehaze_lightning.errors import ConfigError, DataError
from dehaze_lightning.hardware import pick_device
from dehaze_lightning.images.limits import check_size
from dehaze_lightning.images.pixels import UINT8, check_range, to_image, to_tensor
from dehaze_lightning.inference.engine import Engine, check_finite
from dehaze_lightning.inference.fields import fit_field, paint, preview, without_bars
from dehaze_lightning.inference.tiling import SMALLEST_TILE, bytes_per_pixel, dehaze_in_tiles
from dehaze_lightning.layers.capabilities import capabilities_of

_CPU_BUDGET = 1.6e9  # bytes of feature maps
_ALWAYS_WHOLE = 400_000  # pixels


class Dehazer:
    """Call it on images. `fast` runs the network at low resolution. `tile` is a side in pixels; by default images
    are tiled only if they would not fit in memory.
    """

    def __init__(
        self,
        network: nn.Module,
        *,
        device: str = "auto",
        fast: bool = False,
        tile: int | None = None,
        compile: bool | Literal["auto"] = "auto",
    ) -> None:
        if tile is not None and tile < SMALLEST_TILE:
            raise ConfigError(f"A tile must be at least {SMALLEST_TILE} pixels a side.")
        self.device, self.fast, self.tile = pick_device(device), fast, tile
        self.network = network.to(self.device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
        self.capabilities = capabilities_of(network)
        self.engine = Engine(self.network, self.device, compile=compile)

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """Dehaze an RGB array, height x width x 3: uint8, uint16, or float in [0, 1]. Shape and dtype are kept."""
        image = np.asarray(image)
        if image.ndim != 3 or image.shape[2] != 3 or image.size == 0:
            raise DataError(f"expected an RGB array of height x width x 3, not one of shape {image.shape}")
        check_size(*image.shape[:2])
        check_range(image)
        if self.uses_field:
            return paint(self.field(preview(image)), image)

        def run(hazy: Tensor) -> Tensor:
            return self.engine.quickly(hazy, eight_bit=image.dtype == UINT8)

        if (tile := self._tile_side(*image.shape[:2])) is None:
            return to_image(run(to_tensor(image, self.device)[None])[0], image.dtype)
        return dehaze_in_tiles(run, image, tile, share_context=self.capabilities.shares_context)

    def run(self, hazy: Tensor) -> Tensor:
        """Dehaze a batch, (batch, 3, height, width) in [0, 1], whole and in fp32. The result is on `self.device`,
        and not clamped.
        """
        return self.engine.exactly(hazy)

    @property
    def uses_field(self) -> bool:
        return self.fast or self.capabilities.predicts_field

    @torch.inference_mode()
    def field(self, small: Tensor) -> Tensor:
        """The network's effect on a preview."""
        small = small.to(self.device)
        if self.capabilities.predicts_field:
            return check_finite(self.network.field(without_bars(small)))
        return fit_field(small, self.engine.quickly(small, eight_bit=True).clamp(0, 1))

    def _tile_side(self, height: int, width: int) -> int | None:
        if self.tile is not None or height * width <= _ALWAYS_WHOLE:
            return self.tile
        budget = torch.cuda.mem_get_info(self.device)[1] / 2 if self.device.type == "cuda" else _CPU_BUDGET
        room = budget / self._bytes_per_pixel
        # Half, because the image, its result and the gaps that earlier tiles left lie beside each tile.
        return None if height * width <= room else max(SMALLEST_TILE, math.isqrt(int(room / 2)))

    @cached_property
    def _bytes_per_pixel(self) -> float:
        return bytes_per_pixel(self.network, self.engine.exactly)
