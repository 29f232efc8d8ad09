"""Keeping out of the terminal the advice of Lightning's that does not apply to our runs."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from lightning.pytorch.utilities.warnings import PossibleUserWarning

# Its notes on hardware and its tips go to these. Profilers and callbacks have loggers of their own, which stay on.
_CHATTY = ("lightning.pytorch.utilities.rank_zero", "lightning.fabric.utilities.rank_zero", "lightning.fabric")


@contextmanager
def quiet_lightning() -> Iterator[None]:
    levels = {logging.getLogger(name): logging.getLogger(name).level for name in _CHATTY}
    for logger in levels:
        logger.setLevel(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PossibleUserWarning)  # On worker counts, and on resuming mid-epoch.
            warnings.filterwarnings("ignore", ".*LeafSpec")  # Lightning's own use of torch.
            warnings.filterwarnings("ignore", ".*before `optimizer.step")  # fp16's scaler may skip the first step.
            warnings.filterwarnings("ignore", "Checkpoint directory .* is not empty")  # A resumed run's never is.
            warnings.filterwarnings("ignore", "Grad strides do not match")  # They differ only on axes of length 1.
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
