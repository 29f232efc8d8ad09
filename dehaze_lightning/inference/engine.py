"""Running a network, either exactly or as fast as the result allows."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import torch
from torch import Tensor, nn

from dehaze_lightning.errors import WeightsError
from dehaze_lightning.hardware import has_native_bf16
from dehaze_lightning.networks.any_size import AnySize
from dehaze_lightning.networks.any_size import check_shape as check_shape
from dehaze_lightning.speed.compiling import can_compile, compiled_for, repays_compiling, traffic

_WORTH_NARROWING = 100_000  # pixels
_TRIAL_SIDE, _TRIAL_ERROR = 192, 10 ** (-50 / 10)  # bf16 must stay within 50 dB of fp32 on the first image's centre


class Engine:
    def __init__(self, network: nn.Module, device: torch.device, *, compile: bool | Literal["auto"] = "auto") -> None:
        self.network, self.device = AnySize(network), device
        self._may_compile = bool(compile) and can_compile(device)
        self.is_compiled = self._may_compile and compile is True
        self._narrows: bool | None = None if has_native_bf16(device) else False
        self._traffic = self._calls = self._calls_ahead = 0

    def expect(self, images: int) -> None:
        """Knowing how much work is coming lets compiling start early."""
        self._calls_ahead = images

    def exactly(self, hazy: Tensor) -> Tensor:
        """In plain PyTorch and fp32, as all scores are."""
        with full_precision(self.device), compiled_for(None):
            return self._forward(hazy)

    def quickly(self, hazy: Tensor, *, eight_bit: bool) -> Tensor:
        narrow = eight_bit and hazy[0, 0].numel() >= _WORTH_NARROWING and self._bf16_is_close(hazy)
        before = traffic()
        with (
            torch.autocast(self.device.type, torch.bfloat16) if narrow else full_precision(self.device),
            compiled_for("any" if self.is_compiled else None),
        ):
            output = self._forward(hazy)
        if self._may_compile:
            self._count(traffic() - before)
        return output

    def _forward(self, hazy: Tensor) -> Tensor:
        with torch.inference_mode():
            output = self.network(hazy.to(self.device, memory_format=torch.channels_last))
            return check_finite(output.float())

    def _count(self, added: int) -> None:
        """With no word of what is coming, as much again as has been done is the best guess."""
        self._traffic, self._calls, self._calls_ahead = self._traffic + added, self._calls + 1, self._calls_ahead - 1
        ahead = self._calls if self._calls_ahead < 0 else self._calls_ahead
        self.is_compiled |= repays_compiling(ahead * self._traffic / self._calls, self.device)

    def _bf16_is_close(self, hazy: Tensor) -> bool:
        if self._narrows is None:
            top, left = (max(0, side - _TRIAL_SIDE) // 2 for side in hazy.shape[2:])
            centre = hazy[:1, :, top : top + _TRIAL_SIDE, left : left + _TRIAL_SIDE]
            with torch.autocast(self.device.type, torch.bfloat16), compiled_for(None):
                narrowed = self._forward(centre)
            self._narrows = bool((narrowed - self.exactly(centre)).square().mean() < _TRIAL_ERROR)
        return self._narrows


def check_finite(output: Tensor) -> Tensor:
    if not output.sum(dtype=torch.float32).isfinite():
        raise WeightsError("the model's output is not finite: its weights have diverged")
    return output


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
