"""The small pieces that most networks are put together from."""

from torch import Tensor, nn

from dehaze_lightning.layers.checkpointing import Checkpointable


def conv(before: int, after: int, size: int = 3, *, stride: int = 1, bias: bool = True) -> nn.Conv2d:
    """Keeps the height and width, or divides them by `stride`. Edges are padded with zeros."""
    return nn.Conv2d(before, after, size, stride, (size - 1) // 2, bias=bias)


def shuffle_up(before: int, after: int) -> nn.Module:
    """Doubles the height and width."""
    return nn.Sequential(nn.Conv2d(before, 4 * after, 1), nn.PixelShuffle(2))


class Permute(nn.Module):
    """torchvision has one, but takes a second to import."""

    def __init__(self, order: list[int]) -> None:
        super().__init__()
        self.order = order

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(self.order)


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class Stack(Checkpointable, nn.Sequential):
    """Blocks that can each be recomputed."""

    def forward(self, x: Tensor) -> Tensor:
        for block in self:
            x = self.recomputable(block, x)
        return x


def start_small(module: nn.Module, gain: float) -> None:
    """Xavier weights scaled by `gain` and no bias, in every convolution: how Song et al. start deep residual stacks."""
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.xavier_normal_(layer.weight, gain)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


def check_positive(**sizes: int) -> None:
    if min(sizes.values()) < 1:
        raise ValueError(f"{' and '.join(sizes)} must be positive")
