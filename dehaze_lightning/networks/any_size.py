"""Running a network on an image of any size, even if the network needs sides that are a multiple of something."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from dehaze_lightning.errors import ConfigError, DehazeError, explain
from dehaze_lightning.layers.padding import ceil_div, pad_to_multiple, trim
from dehaze_lightning.layers.whole_image import statistics_from

# Strides give powers of two, and attention windows and patches add a factor of 3, 5 or 7.
_MULTIPLES = sorted(each for odd in (1, 3, 5, 7) for power in range(9) if (each := odd << power) <= 256)
_PROBE_SIDE = 64


class AnySize:
    """Calls a network in eval mode, and gives it a padded image wherever it cannot take the image as it is.

    An image is first tried unchanged, so a network that takes any size is never probed or padded. After a failure,
    the multiple that the network needs is found once, on small images. The bottom and right edges are then extended
    by reflection, and the output is cropped back.
    """

    def __init__(self, network: nn.Module) -> None:
        self.network = network
        self.multiple: int | None = None
        self.refused: set[tuple[int, ...]] = set()  # the heights and widths that the network has failed on

    def __call__(self, hazy: Tensor) -> Tensor:
        with in_eval_mode(self.network):
            failure = None
            for padded in self._paddings(hazy):
                if (size := tuple(padded.shape[2:])) in self.refused:
                    continue
                try:
                    output = check_shape(self.network(padded), padded)
                except Exception as error:
                    if _has_other_cause(error):
                        raise
                    failure = failure or error.with_traceback(None)  # a traceback would keep the feature maps alive
                    self.refused.add(size)
                else:
                    return output if padded is hazy else trim(output, hazy)
        self.refused.clear()  # so that another attempt meets the error again, and can report it
        if isinstance(failure, DehazeError):
            raise failure
        raise ConfigError(
            f"The network fails on an image of {hazy.shape[3]}x{hazy.shape[2]}, and padding does not help. "
            f"{type(failure).__name__}: {failure}"
        ) from failure

    def _paddings(self, hazy: Tensor) -> Iterator[Tensor]:
        """Ever larger versions of the image. The last is for one so small that the network's deepest level is empty."""
        yield hazy
        self.multiple = self.multiple or self._find_multiple(hazy)
        if self.multiple:
            yield pad_to_multiple(hazy, self.multiple)
            yield pad_to_multiple(hazy, self.multiple, smallest=_probe_side(self.multiple))

    def _find_multiple(self, like: Tensor) -> int | None:
        """If the network takes two successive multiples of a number along each side, it takes them all."""
        devices = [like.device] if like.device.type == "cuda" else []
        with torch.no_grad(), torch.random.fork_rng(devices=devices), statistics_from(None):
            for multiple in _MULTIPLES:
                short, long = _probe_side(multiple), _probe_side(multiple) + multiple
                if all(self._takes(like.new_full((1, 3, *size), 0.5)) for size in ((short, long), (long, short))):
                    return multiple
        return None

    def _takes(self, probe: Tensor) -> bool:
        try:
            check_shape(self.network(probe), probe)
        except Exception as error:
            if _has_other_cause(error):
                raise
            return False
        return True


def _probe_side(multiple: int) -> int:
    return multiple * max(2, ceil_div(_PROBE_SIDE, multiple))


def _has_other_cause(error: Exception) -> bool:
    """A network may refuse a size with any exception, but running out of memory, say, has nothing to do with it."""
    return not isinstance(error, ConfigError) and explain(error) is not None


def check_shape(output: object, hazy: Tensor) -> Tensor:
    """A user's own network may get this wrong, and a loss would broadcast it in silence."""
    if not isinstance(output, Tensor) or output.shape != hazy.shape:
        made = tuple(output.shape) if isinstance(output, Tensor) else f"a {type(output).__name__}"
        raise ConfigError(f"The network made {made} of {tuple(hazy.shape)}. It must return a tensor of the same shape.")
    return output


@contextmanager
def in_eval_mode(network: nn.Module) -> Iterator[None]:
    """Afterwards each layer has its own mode back, so a frozen part of a training network stays frozen."""
    modes = [(module, module.training) for module in network.modules()]
    if any(training for _, training in modes):
        network.eval()
    try:
        yield
    finally:
        for module, training in modes:  # parents come before their children
            if module.training != training:
                module.train(training)
