"""A sequence of blocks that can trade time for memory by activation checkpointing."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint


class Stage(nn.Sequential):
    """With `checkpointing` on, keeps only each block's input and recomputes the rest in the backward pass."""

    checkpointing = False

    def forward(self, x: Tensor) -> Tensor:
        for block in self:
            if self.checkpointing and torch.is_grad_enabled():
                x = checkpoint(block, x, use_reentrant=False, context_fn=partial(_contexts, block))
            else:
                x = block(x)
        return x


def stages(network: nn.Module) -> list[Stage]:
    return [module for module in network.modules() if isinstance(module, Stage)]


def _contexts(block: nn.Module) -> tuple[AbstractContextManager[None], AbstractContextManager[None]]:
    return nullcontext(), _scratch_buffers(block)


@contextmanager
def _scratch_buffers(block: nn.Module) -> Iterator[None]:
    """Recompute on copies of the buffers; otherwise BatchNorm would count each batch twice."""
    originals = [(owner, *item) for owner in block.modules() for item in owner.named_buffers(recurse=False)]
    for owner, name, buffer in originals:
        setattr(owner, name, buffer.clone())
    try:
        yield
    finally:
        for owner, name, buffer in originals:
            setattr(owner, name, buffer)
