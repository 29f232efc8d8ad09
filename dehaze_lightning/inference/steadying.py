"""Suppressing flicker in video.

A network's estimate of the haze wavers with noise, which makes a still scene pulse. So its effect, as a colour field,
is averaged over time. Pixels of earlier frames are never mixed in, so nothing can leave a ghost.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from dehaze_lightning.inference.dehazer import Dehazer
from dehaze_lightning.inference.fields import fit_field, paint, preview, resized
from dehaze_lightning.inference.greyness import keep_grey

_SLOWEST_RATE = 0.08  # the share of a new frame where nothing moves
_STILL, _MOVED = 0.012, 0.04  # change in a cell's colour
_CUT = 0.5  # the share of cells that have moved
_CELL = 8  # pixels of the preview


class SteadyDehazer:
    """Call it on consecutive frames."""

    def __init__(self, dehazer: Dehazer) -> None:
        self.dehazer = dehazer
        self._past: tuple[Tensor, Tensor] | None = None  # the averaged scene and field

    @torch.inference_mode()
    def __call__(self, frame: np.ndarray) -> np.ndarray:
        return keep_grey(frame, self._steadied(frame))

    def _steadied(self, frame: np.ndarray) -> np.ndarray:
        small = preview(frame)
        if self.dehazer.uses_field:
            return paint(self._averaged(small, self.dehazer.field(small).cpu()), frame)
        dehazed = self.dehazer.as_trained(frame)
        field = fit_field(small, preview(dehazed))
        return paint(self._averaged(small, field) - field, frame, onto=dehazed)

    def _averaged(self, small: Tensor, field: Tensor) -> Tensor:
        scene = F.avg_pool2d(small, _CELL, ceil_mode=True)
        if self._past is not None:
            past_scene, past_field = self._past
            moved = (((scene - past_scene).abs().amax(1, keepdim=True) - _STILL) / (_MOVED - _STILL)).clamp(0, 1)
            if moved.mean() < _CUT:
                rate = F.max_pool2d(moved, 3, 1, 1).clamp(min=_SLOWEST_RATE)
                scene, field = past_scene.lerp(scene, rate), past_field.lerp(field, resized(rate, *field.shape[2:]))
        self._past = scene, field
        return field
