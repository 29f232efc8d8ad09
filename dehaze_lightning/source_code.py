"""Noticing that the code behind a network or a loss has changed."""

import ast
import sys
from collections.abc import Mapping
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

from torch import nn

from dehaze_lightning.storage import digest

_LIBRARIES = ("torch", "torchvision", "timm")  # their versions are recorded instead
_OUR_MATHEMATICS = tuple(f"dehaze_lightning.{folder}." for folder in ("layers", "networks", "losses", "metrics"))


def source_hashes(*roots: nn.Module) -> dict[str, str]:
    """A hash for each Python module that defines part of these, or that such a module imports from its own package."""
    pending = {type(module).__module__ for root in roots for module in root.modules()}
    hashes: dict[str, str] = {}
    while pending:
        name = pending.pop()
        package = name.partition(".")[0]
        is_ours = package == "dehaze_lightning"
        is_plumbing = is_ours and (not name.startswith(_OUR_MATHEMATICS) or name.endswith(".compiling"))
        if name in hashes or package in _LIBRARIES or is_plumbing or (found := _hash_module(name)) is None:
            continue
        hashes[name] = found
        for value in vars(sys.modules[name]).values():
            home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
            if isinstance(home, str) and home.partition(".")[0] == package:
                pending.add(home)
    return dict(sorted(hashes.items()))


def is_stale(recorded: Mapping[str, str]) -> bool:
    """Whether any of these modules differs now. A user's own that is not on the path is taken as unchanged."""
    return any(
        (now := _hash_module(name)) != then and (now is not None or name.startswith(_OUR_MATHEMATICS))
        for name, then in recorded.items()
    )


@cache
def _hash_module(name: str) -> str | None:
    """Comments and layout do not count. Nothing is imported, because `name` may come from a stored run."""
    origin, folders = None, None
    for depth in range(1, name.count(".") + 2):
        part = ".".join(name.split(".")[:depth])
        spec = getattr(sys.modules.get(part), "__spec__", None) or PathFinder.find_spec(
            part.rpartition(".")[2], folders
        )
        if spec is None:
            return None
        origin, folders = spec.origin, list(spec.submodule_search_locations or ())
    if origin is None or not origin.endswith(".py"):
        return None
    return digest(ascii(_meaning(ast.parse(Path(origin).read_bytes()))).encode())


def _meaning(node: object) -> object:
    """Not `ast.unparse`, which quotes f-strings by Python version, nor `ast.dump`, which shows new, empty fields."""
    if isinstance(node, ast.AST):
        filled = [(name, _meaning(value)) for name, value in ast.iter_fields(node) if value not in (None, [])]
        return type(node).__name__, filled
    return [_meaning(each) for each in node] if isinstance(node, list) else node
