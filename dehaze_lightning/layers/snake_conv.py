"""Dynamic snake convolution (Qi et al., DSCNet), as equations 11-14 of the CCDF-gUNet paper give it.

A snake is a one-dimensional kernel that bends: each of its taps drifts sideways from the last by a learned step.

Paper: https://arxiv.org/abs/2307.08388
"""

from functools import partial

import torch
from torch import Tensor, nn

from dehaze_lightning.layers.portable import grid_sample
from dehaze_lightning.layers.standard_conv import StandardConv
from dehaze_lightning.layers.swappable import zeroed


def snake_taps(x: Tensor, steps: Tensor, *, horizontal: bool) -> Tensor:
    """Read `x` (batch, channels, height, width) along one snake per pixel.

    `steps` is (batch, 2, reach, height, width): how far each tap moves across the axis from its inner neighbour,
    for the arm that points backwards and then the one that points forwards. The result is
    (batch, channels, 2 * reach, height, width), with taps in the order -1 .. -reach, +1 .. +reach.
    Positions outside the image read its nearest edge.
    """
    batch, channels, height, width = x.shape
    reach = steps.shape[2]
    # Positions stay in the image's precision: bf16 cannot tell column 256 from 257.
    across = steps.to(x.dtype).cumsum(2).flatten(1, 2)  # equations 11 and 12
    count = partial(torch.arange, device=x.device, dtype=x.dtype)  # a copy to a GPU would wait for its queue
    distance = count(1, reach + 1)
    along = torch.cat([-distance, distance]).view(-1, 1, 1)
    rows = count(height).view(-1, 1) + (across if horizontal else along)
    columns = count(width) + (along if horizontal else across)
    grid = torch.stack(torch.broadcast_tensors((2 * columns + 1) / width - 1, (2 * rows + 1) / height - 1), dim=-1)
    taps = grid_sample(x, grid.flatten(1, 2), border=True, align_corners=False)  # equations 13 and 14
    return taps.view(batch, channels, 2 * reach, height, width)


class SnakeConv(nn.Module):
    """The sum of a horizontal snake, a vertical snake and a plain 3x3, which also holds the snakes' centre tap.

    The snakes start straight and faint, so the layer starts close to the plain convolution that it replaces.
    """

    def __init__(self, in_channels: int, out_channels: int, *, kernel_size: int = 9) -> None:
        super().__init__()
        if kernel_size < 3 or kernel_size % 2 == 0:
            raise ValueError(f"kernel_size must be odd and at least 3, not {kernel_size}")
        self.reach = kernel_size // 2
        self.plain = StandardConv(in_channels, out_channels)
        self.steps = zeroed(StandardConv(in_channels, 4 * self.reach))
        self.horizontal = nn.Conv2d(in_channels * 2 * self.reach, out_channels, 1, bias=False)
        self.vertical = nn.Conv2d(in_channels * 2 * self.reach, out_channels, 1, bias=False)
        for snake in (self.horizontal, self.vertical):
            nn.init.normal_(snake.weight, std=0.005)  # not zero, or the steps would get no gradient

    def forward(self, x: Tensor) -> Tensor:
        steps = self.steps(x).tanh().unflatten(1, (2, 2, self.reach))  # (batch, axis, arm, tap, height, width)
        image = x.to(torch.promote_types(x.dtype, torch.float32))
        out = self.plain(x) + self.horizontal(snake_taps(image, steps[:, 0], horizontal=True).flatten(1, 2))
        return out + self.vertical(snake_taps(image, steps[:, 1], horizontal=False).flatten(1, 2))
