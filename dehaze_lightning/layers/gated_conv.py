"""gUNet's gated convolution (Song et al.)."""

from torch import Tensor, nn


class GatedConv(nn.Module):
    """PW(DW5(PW(x)) * sigmoid(PW(x))), with Xavier weights scaled by `gain`."""

    def __init__(self, channels: int, *, gain: float) -> None:
        super().__init__()
        self.value = nn.Conv2d(channels, channels, 1)
        self.spatial = nn.Conv2d(channels, channels, 5, padding=2, groups=channels, padding_mode="reflect")
        self.gate = nn.Conv2d(channels, channels, 1)
        self.project = nn.Conv2d(channels, channels, 1)
        for name, parameter in self.named_parameters():
            if name.endswith("weight"):
                nn.init.xavier_normal_(parameter, gain)
            else:
                nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        return self.project(self.spatial(self.value(x)) * self.gate(x).sigmoid())
