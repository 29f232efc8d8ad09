"""Compiling a network piece by piece.

A piece that repeats is compiled once for all its instances, and the same code serves every seed and every variant that
has the piece. Whole networks would take many minutes each.
"""

import logging
import math
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from typing import Any, Literal, TypeVar

import torch

Shapes = Literal["fixed", "any"]
Result = TypeVar("Result")

_shapes: Shapes | None = None  # not by thread, because a GPU's backward pass recomputes in a thread of its own
_traffic = 0


def run_piece(function: Callable[..., Result], *args: Any, **kwargs: Any) -> Result:
    """Call a piece that `layers.compiling.repeated` has marked, compiled if `compiled_for` has asked for that."""
    if torch.compiler.is_compiling():
        return function(*args, **kwargs)
    global _traffic
    _traffic += sum(4 * each.numel() for each in args if isinstance(each, torch.Tensor))
    return (function if _shapes is None else _compiled(function, _shapes))(*args, **kwargs)


def traffic() -> int:
    """The bytes that marked pieces have been given so far. What compiling saves is in proportion to it."""
    return _traffic


def repays_compiling(traffic_ahead: float, device: torch.device) -> bool:
    """A rule and not a timing, so that the same job makes the same choice. The CPU's is about 100 frames of 720p, or
    400 training steps, for gUNet-S.
    """
    return traffic_ahead > {"cpu": 1.4e11, "cuda": 1e13}.get(device.type, math.inf)


@contextmanager
def compiled_for(shapes: Shapes | None) -> Iterator[None]:
    """`None` is plain PyTorch."""
    global _shapes
    before, _shapes = _shapes, shapes
    try:
        yield
    finally:
        _shapes = before


def can_compile(device: torch.device) -> bool:
    if device.type == "cuda":
        return find_spec("triton") is not None and shutil.which(os.environ.get("CC", "gcc")) is not None
    usual = {"win32": "cl", "darwin": "clang++"}.get(sys.platform, "g++")
    return device.type == "cpu" and shutil.which(os.environ.get("CXX", usual)) is not None


@cache
def _compiled(function: Callable[..., Any], shapes: Shapes) -> Callable[..., Any]:
    from torch._dynamo import config

    config.recompile_limit = max(config.recompile_limit, 64)  # one for each width, mode and precision
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # that there is no CUDA, on a CPU
    config.suppress_errors = True  # a compiler that is present but broken costs only speed
    return torch.compile(function, dynamic=shapes == "any")
