"""Scoring batches of tensors, for use in a script or a notebook."""

import torch
from torch import Tensor

from dehaze_lightning.errors import DataError
from dehaze_lightning.metrics.protocols import Scores, find_protocol

_ROUNDING = 0.01
# A network overshoots [0, 1] a little, and is clamped. An output with this share of values this far out has
# another scale, such as 0 to 255 or -1 to 1.
_FAR_OUT, _MOST_FAR_OUT = 0.25, 0.1


@torch.no_grad()
def score(output: Tensor, clear: Tensor, *, protocol: str = "standard") -> dict[str, Tensor]:
    """The `psnr`, `ssim` and `mse` of each image, exactly as `dehaze eval` computes them.

    Both arguments are float tensors of (batch, 3, height, width) in [0, 1]. Each result has one value an image.
    """
    scoring = find_protocol(protocol)
    _check_batch(output, "output")
    _check_batch(clear, "clear")
    if output.shape != clear.shape:
        raise DataError(f"output has shape {tuple(output.shape)}, but clear has {tuple(clear.shape)}.")
    _check_scale(clear, "clear", margin=_ROUNDING, most_outside=0)
    _check_scale(output, "output", margin=_FAR_OUT, most_outside=_MOST_FAR_OUT)
    rows = [scoring.score(*pair) for pair in zip(output, clear.to(output.device), strict=True)]
    columns = torch.tensor(rows, dtype=torch.float32, device=output.device).unbind(1)
    return dict(zip(Scores._fields, columns, strict=True))


def _check_batch(batch: object, name: str) -> None:
    if not isinstance(batch, Tensor):
        raise DataError(f"{name} must be a torch tensor, not {type(batch).__name__}.")
    if batch.ndim != 4 or batch.shape[1] != 3 or batch.numel() == 0:
        cure = f" For one image, pass {name}[None]." if batch.ndim == 3 and len(batch) == 3 else ""
        raise DataError(f"{name} must have shape (batch, 3, height, width), not {tuple(batch.shape)}.{cure}")
    if not batch.is_floating_point():
        raise DataError(f"{name} must hold floats in [0, 1], not {batch.dtype}. Divide 8-bit pixels by 255.")


def _check_scale(batch: Tensor, name: str, *, margin: float, most_outside: float) -> None:
    low, high = batch.aminmax()
    if not (low.isfinite() and high.isfinite()):
        raise DataError(f"{name} holds values that are infinite or not a number.")
    if low >= -margin and high <= 1 + margin:
        return
    if any(((image < -margin) | (image > 1 + margin)).sum() > most_outside * image.numel() for image in batch):
        raise DataError(f"{name} must lie in [0, 1], but spans {low:g} to {high:g}. Rescale it, or clamp it.")
