"""Dehazing an image that is too large for memory, tile by tile."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count, product

import numpy as np
import torch
from torch import Tensor, nn

from dehaze_lightning.hardware import release_freed_memory
from dehaze_lightning.images.pixels import to_image, to_tensor
from dehaze_lightning.layers.capabilities import capabilities_of
from dehaze_lightning.layers.padding import ceil_div
from dehaze_lightning.layers.whole_image import Source, Statistic, statistics_from

OVERLAP = 128  # of which the outer quarter on each side is discarded, and the middle half blended
SMALLEST_TILE = 2 * OVERLAP
_ALIGNMENT = 64  # so that strides and attention windows fall where they would in the whole image
_LIVE_MAPS = 7  # about how many of its largest feature maps a network holds at once
_TILES_BETWEEN_RELEASES = 8

Runner = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Span:
    """A tile along one axis. The cores of all the tiles cover the axis exactly once."""

    start: int
    stop: int
    length: int  # of the whole axis

    @property
    def pixels(self) -> slice:
        return slice(self.start, self.stop)

    def core(self, features: int) -> tuple[slice, slice]:
        """Within a feature map of this length, and within the whole image's."""
        stride = 2 ** round(math.log2(max(1, (self.stop - self.start) / features)))
        first = OVERLAP // 2 // stride if self.start else 0
        last = features if self.stop == self.length else features - OVERLAP // 2 // stride
        return slice(first, last), slice(self.start // stride + first, self.start // stride + last)

    def fade_in(self) -> Tensor:
        place = torch.arange(self.stop - self.start) + 0.5
        return (2 * place / OVERLAP - 0.5).clamp(0, 1) if self.start else torch.ones_like(place)


def spans(length: int, tile: int) -> list[Span]:
    if length <= tile:
        return [Span(0, length, length)]
    widest = (tile - OVERLAP) // _ALIGNMENT * _ALIGNMENT
    step = _ALIGNMENT * ceil_div(length - OVERLAP, _ALIGNMENT * ceil_div(length - OVERLAP, widest))  # evened out
    return [Span(start, min(length, start + step + OVERLAP), length) for start in range(0, length - OVERLAP, step)]


class Context:
    """The whole image's statistics, summed from the tiles' in a first pass. Layers ask for them in a fixed order."""

    def __init__(self) -> None:
        self._parts: dict[int, list[tuple[slice | None, Tensor, int]]] = {}
        self._means: dict[int, Tensor] = {}

    def gathering(self, tile: tuple[Span, Span]) -> Source:
        order = count()

        def source(statistic: Statistic, x: Tensor, along: int | None) -> Tensor:
            (rows, all_rows), (columns, all_columns) = tile[0].core(x.shape[2]), tile[1].core(x.shape[3])
            core = x[:, :, rows, columns]
            place = {None: None, 2: all_rows, 3: all_columns}[along]
            pixels = core[0, 0].numel() // (1 if along is None else core.shape[along])
            self._parts.setdefault(next(order), []).append((place, statistic(core).float(), pixels))
            return statistic(x)

        return source

    def serving(self, tile: tuple[Span, Span]) -> Source:
        order = count()

        def source(statistic: Statistic, x: Tensor, along: int | None) -> Tensor:
            if (number := next(order)) not in self._means:
                self._means[number] = _combined(self._parts.pop(number))
            if along is None:
                return self._means[number].to(x.dtype)
            own, whole = tile[along - 2].core(x.shape[along])
            return self._means[number].narrow(2, whole.start - own.start, x.shape[along]).to(x.dtype)

        return source


def _combined(parts: list[tuple[slice | None, Tensor, int]]) -> Tensor:
    if parts[-1][0] is None:
        return torch.stack([mean * pixels for _, mean, pixels in parts]).sum(0) / sum(pixels for *_, pixels in parts)
    totals = parts[0][1].new_zeros(*parts[0][1].shape[:2], parts[-1][0].stop)
    weights = totals.new_zeros(totals.shape[2])
    for place, mean, pixels in parts:
        totals[:, :, place] += mean * pixels
        weights[place] += pixels
    return totals / weights


def dehaze_in_tiles(
    run: Runner, image: np.ndarray, tile: int, *, share_context: bool, dtype: np.dtype | None = None
) -> np.ndarray:
    """The result has the image's own type, unless `dtype` is given."""
    grid = list(product(*(spans(length, tile) for length in image.shape[:2])))

    def outputs(sources: Callable[[tuple[Span, Span]], Source] | None) -> Iterator[Tensor]:
        for number, (rows, columns) in enumerate(grid, 1):
            if number % _TILES_BETWEEN_RELEASES == 0:
                release_freed_memory()
            with statistics_from(sources((rows, columns)) if sources else None):
                output = run(to_tensor(image[rows.pixels, columns.pixels])[None])[0]
            yield output

    context = Context() if share_context and len(grid) > 1 else None
    if context:
        for _ in outputs(context.gathering):
            pass
        release_freed_memory()
    result = np.zeros(image.shape, image.dtype if dtype is None else dtype)
    for (rows, columns), output in zip(grid, outputs(context.serving if context else None), strict=True):
        window = result[rows.pixels, columns.pixels]
        share = rows.fade_in()[:, None] * columns.fade_in()
        window[:] = to_image(to_tensor(window).lerp(output.cpu().clamp(0, 1), share), result.dtype)
    return result


def bytes_per_pixel(network: nn.Module, run: Runner) -> float:
    """An estimate of a forward pass's memory, from how its largest feature map grows between two small images.

    A module that works in chunks says as `live_maps` how many maps of its output's size it holds.
    """
    sides = (64, 96)
    sizes: dict[nn.Module, dict[int, int]] = {}

    def note(module: nn.Module, _: object, output: object) -> None:
        if isinstance(output, Tensor):
            sizes.setdefault(module, {})[side] = 4 * output.numel() * (capabilities_of(module).live_maps or _LIVE_MAPS)

    hooks = [module.register_forward_hook(note) for module in _unchunked(network)]
    try:
        for side in sides:
            run(torch.full((1, 3, side, side), 0.5))
    finally:
        for hook in hooks:
            hook.remove()
    growth = max(by_side[sides[1]] - by_side[sides[0]] for by_side in sizes.values() if len(by_side) == 2)
    return max(16 * _LIVE_MAPS, growth / (sides[1] ** 2 - sides[0] ** 2))


def _unchunked(module: nn.Module) -> Iterator[nn.Module]:
    yield module
    for child in () if capabilities_of(module).live_maps else module.children():
        yield from _unchunked(child)
