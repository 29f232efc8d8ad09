"""How feature maps are laid out in memory."""

import torch
from torch import nn

from dehaze_lightning.layers.capabilities import capabilities_of

MEMORY_FORMATS = {"channels_last": torch.channels_last, "contiguous": torch.contiguous_format}


def fastest_memory_format(network: nn.Module, device: torch.device, precision: str) -> str:
    """On a CPU in fp32, the gradient of a dense 3x3 convolution is slower with channels last."""
    is_dense = device.type == "cpu" and precision == "32-true" and capabilities_of(network).has_dense_convs
    return "contiguous" if is_dense or device.type == "mps" else "channels_last"
