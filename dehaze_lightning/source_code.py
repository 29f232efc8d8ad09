"""Noticing that the code behind a network or a loss has changed."""

import ast
import inspect
import json
import sys
from types import ModuleType

from torch import nn

from dehaze_lightning.storage import digest


def source_hash(*roots: nn.Module) -> str:
    """Covers the files that define these modules and all that they import from their own package, but not comments."""
    pending = {type(module).__module__ for root in roots for module in root.modules()}
    sources: dict[str, str] = {}
    while pending:
        name = pending.pop()
        package = name.partition(".")[0]
        if name in sources or package == "torch":
            continue
        sources[name] = ast.unparse(ast.parse(inspect.getsource(sys.modules[name])))
        for value in vars(sys.modules[name]).values():
            home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
            if isinstance(home, str) and home.partition(".")[0] == package:
                pending.add(home)
    return digest(json.dumps(sources, sort_keys=True).encode())
