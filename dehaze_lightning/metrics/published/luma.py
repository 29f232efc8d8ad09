"""PSNR and SSIM on the Y channel of BT.601 YCbCr, as BasicSR gives them with `test_y_channel` and no cropped border."""

import torch
from torch import Tensor

from dehaze_lightning.metrics.measures import Measure
from dehaze_lightning.metrics.protocols import mean_squared_error, mean_ssim, psnr_of
from dehaze_lightning.metrics.published.image_mean import ImageMean
from dehaze_lightning.metrics.ssim import WINDOW


def luma(image: Tensor) -> Tensor:
    """From (3, height, width) in [0, 1] to (1, 1, height, width), where black is 16/255 and white 235/255."""
    red, green, blue = image.float()
    return ((16 + 65.481 * red + 128.553 * green + 24.966 * blue) / 255)[None, None]


class LumaPSNR(ImageMean):
    higher_is_better = True
    measure = Measure("PSNR-Y", 2, " dB", higher_is_better)

    def update(self, preds: Tensor, target: Tensor) -> None:
        self.add(psnr_of(mean_squared_error(*pair, luma)) for pair in zip(preds, target, strict=True))


class LumaSSIM(ImageMean):
    higher_is_better = True
    measure = Measure("SSIM-Y", 4, "", higher_is_better)

    def update(self, preds: Tensor, target: Tensor) -> None:
        self.check_size(preds, WINDOW)
        with torch.autocast(preds.device.type, enabled=False):
            self.add(mean_ssim(*pair, luma) for pair in zip(preds, target, strict=True))
