"""The mark by which a block says which of its methods are worth compiling. `speed.compiling` decides when."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from dehaze_lightning.speed.compiling import run_piece

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def repeated(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Mark a piece that is bound by memory traffic. It must take no statistics through `layers.whole_image`."""

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return run_piece(function, *args, **kwargs)

    return call
