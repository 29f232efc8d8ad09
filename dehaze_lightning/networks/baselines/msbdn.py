"""MSBDN-DFF (Dong et al., "Multi-Scale Boosted Dehazing Network with Dense Feature Fusion").

Authors' code: https://github.com/BookerDeWitt/MSBDN-DFF
"""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional as F

from dehaze_lightning.layers.basic import Residual, Stack, check_positive
from dehaze_lightning.layers.padding import pad_to_multiple, trim
from dehaze_lightning.layers.standard_conv import StandardConv

_HALVINGS = 4


class DampedBlock(nn.Sequential):
    def __init__(self, channels: int) -> None:
        super().__init__(StandardConv(channels, channels), nn.PReLU(), StandardConv(channels, channels))

    def forward(self, x: Tensor) -> Tensor:
        return x.add(super().forward(x), alpha=0.1)


def _group(channels: int, blocks: int) -> nn.Module:
    return Residual(Stack(*(DampedBlock(channels) for _ in range(blocks))))


def _step(before: int, after: int) -> nn.Module:
    """A layer that leads to the next level: half the size if that level is wider, and otherwise twice the size."""
    return nn.Sequential((nn.Conv2d if after > before else nn.ConvTranspose2d)(before, after, 4, 2, 1), nn.PReLU())


class BackProjection(nn.Module):
    """Corrects a level's features by each earlier level's.

    The features are carried to that level's size, the difference is taken there, and it is carried back and added.
    `widths` runs from this level to the farthest.
    """

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.there = nn.ModuleList(_step(near, far) for near, far in pairwise(widths))
        self.back = nn.ModuleList(_step(far, near) for near, far in pairwise(widths))

    def forward(self, x: Tensor, farthest_first: Sequence[Tensor]) -> Tensor:
        for distance, earlier in zip(range(len(self.there), 0, -1), farthest_first, strict=True):
            error = x
            for step in range(distance):
                error = self.there[step](error)
            error = error - earlier
            for step in reversed(range(distance)):
                error = self.back[step](error)
            x = x + error
        return x


class MSBDN(nn.Module):
    """Five levels from `width` channels, with `depth` blocks in each and six times that at the bottom."""

    def __init__(self, *, width: int = 16, depth: int = 3) -> None:
        super().__init__()
        check_positive(width=width, depth=depth)
        widths, levels = [width << level for level in range(_HALVINGS + 1)], range(_HALVINGS)
        self.first_conv = StandardConv(3, width, 11)
        self.encoder = nn.ModuleList(_group(widths[n], depth) for n in levels)
        self.down = nn.ModuleList(StandardConv(widths[n], widths[n + 1], stride=2) for n in levels)
        self.fuse_down = nn.ModuleList(BackProjection(widths[n + 1 :: -1]) for n in levels)
        self.bottom = _group(widths[-1], 6 * depth)
        self.up = nn.ModuleList(nn.ConvTranspose2d(widths[n + 1], widths[n], 3, 2) for n in levels)
        self.decoder = nn.ModuleList(_group(widths[n], depth) for n in levels)
        self.fuse_up = nn.ModuleList(BackProjection(widths[n:]) for n in levels)
        self.last_conv = StandardConv(width, 3)

    def forward(self, hazy: Tensor) -> Tensor:
        x = self.first_conv(pad_to_multiple(hazy, 2**_HALVINGS, smallest=2 * 2**_HALVINGS))
        descended, skips = [], []
        for level in range(_HALVINGS):
            descended.append(x)
            skips.append(self.encoder[level](x))
            x = self.fuse_down[level](self.down[level](skips[-1]), descended)
        x, ascended = self.bottom(2 * x) - x, []
        for level in reversed(range(_HALVINGS)):
            ascended.append(x)
            skip = skips.pop()
            enlarged = F.interpolate(self.up[level](x), skip.shape[2:], mode="bilinear")  # it is a pixel too large
            boosted = self.decoder[level](skip + enlarged) - enlarged  # the "boosting" of the paper's title
            x = self.fuse_up[level](boosted, ascended)
        return trim(self.last_conv(x), hazy)
