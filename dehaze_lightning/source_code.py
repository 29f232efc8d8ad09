"""Reading the source of a user's classes without importing it, to tell whether it has changed."""

import ast
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

from dehaze_lightning.storage import digest

PACKAGE_FOLDER = Path(__file__).parent
# A run records the versions of these, and probes what they compute.
_LIBRARIES = ("dehaze_lightning", "torch", "torchvision", "torchmetrics", "timm", "lightning", "albumentations")


@cache
def package_digest() -> str:
    """It changes with any edit to this package, so that nothing which was cached outlives the code that made it."""
    return digest(b"".join(path.read_bytes() for path in sorted(PACKAGE_FOLDER.rglob("*.py"))))


def definitions_digest(names: Iterable[str]) -> str | None:
    """A hash of these dotted names' definitions, and of all the user's code that they use. Nothing if none is found.

    Comments, docstrings, unused definitions and the files that the code lies in do not count.
    """
    meanings = sorted({ascii(_meaning(statement, docstrings=False)) for _, statement in _reached(names)})
    return digest("\n".join(meanings).encode()) if meanings else None


def source_files(names: Iterable[str]) -> list[Path]:
    """The files that hold those definitions."""
    return sorted({module.path for module, _ in _reached(names)})


def untried_digest(names: Iterable[str], executed: Mapping[str, Collection[int]]) -> str:
    """A hash of the branches that a trial skipped, with their conditions and all that they use.

    `executed` has the lines that ran, by file. A function that was never called counts only if such a branch uses it.
    """
    meanings, used = set(), set()
    for module, definition in _reached(names):
        lines = executed.get(str(module.path), ())
        functions = [node for node in ast.walk(definition) if isinstance(node, ast.FunctionDef)]
        skipped = [node for each in functions if _ran(each.body, lines) for node in _skipped(each, lines)]
        called = {node.attr for each in skipped for node in ast.walk(each) if isinstance(node, ast.Attribute)}
        skipped += [each for each in functions if each.name in called and not _ran(each.body, lines)]
        meanings |= {ascii(_meaning(node, docstrings=False)) for node in skipped}
        used |= {f"{module.name}.{name}" for node in skipped for name in _names_used(node)}
    return digest("\n".join([*sorted(meanings), definitions_digest(used) or ""]).encode())


def _ran(statements: Sequence[ast.stmt], lines: Collection[int]) -> bool:
    return any(line in lines for each in statements for line in range(each.lineno, (each.end_lineno or 0) + 1))


def _skipped(function: ast.FunctionDef, lines: Collection[int]) -> Iterator[ast.AST]:
    """Checks that only raise an error do not count, because they compute nothing."""
    for node in ast.walk(function):
        for block in (getattr(node, name, None) for name in ("body", "orelse")):
            statements = [each for each in block if not _does_nothing(each)] if isinstance(block, list) else []
            left = [each for each in statements if not _ran([each], lines) and not isinstance(each, ast.Raise)]
            yield from left
            if left and isinstance(node, ast.If | ast.While):
                yield node.test


def module_digest(name: str) -> str | None:
    """A hash of a whole module, as the first release recorded it."""
    module = _find(name)
    return digest(ascii(_meaning(module.tree, docstrings=True)).encode()) if module else None


@dataclass(frozen=True)
class _Module:
    name: str
    path: Path
    tree: ast.Module

    def absolute(self, statement: ast.ImportFrom) -> str:
        package = self.name if self.path.name == "__init__.py" else self.name.rpartition(".")[0]
        try:
            return resolve_name("." * statement.level + (statement.module or ""), package)
        except ImportError:
            return ""


def _reached(names: Iterable[str]) -> Iterator[tuple[_Module, ast.stmt]]:
    """Follow each name to the statements that define it, and from those to the names that they use."""
    pending, seen = list(names), set()
    roots = {name.partition(".")[0] for name in pending}
    while pending:
        name = pending.pop()
        package = name.partition(".")[0]
        if name in seen or package in (*_LIBRARIES, *sys.stdlib_module_names) or name.count(".") > 20:
            continue
        seen.add(name)
        module, inside = _split(name)
        if module is None or (package not in roots and {"site-packages", "dist-packages"} & set(module.path.parts)):
            continue
        imported = dict(_imports(module))
        first, dot, rest = inside.partition(".")
        if first in imported:
            pending.append(imported[first] + dot + rest)
        pending += [f"{source.removesuffix('*')}{inside}" for source in imported.values() if source.endswith("*")]
        for statement in module.tree.body:
            if _defines(statement, first) or (not inside and _is_definition(statement)):
                yield module, statement
                pending += [f"{module.name}.{used}" for used in _names_used(statement)]


def _split(name: str) -> tuple[_Module | None, str]:
    """The longest start of a dotted name that is a module, and the rest."""
    parts = name.split(".")
    for length in range(len(parts), 0, -1):
        if module := _find(".".join(parts[:length])):
            return module, ".".join(parts[length:])
    return None, ""


def _imports(module: _Module) -> Iterator[tuple[str, str]]:
    """Each name that the module imports, at any depth, and what it stands for."""
    for node in ast.walk(module.tree):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            if isinstance(node, ast.ImportFrom):
                source = f"{module.absolute(node)}.{alias.name}"
                yield source if alias.name == "*" else alias.asname or alias.name, source
            else:
                package = alias.name.partition(".")[0]
                yield (alias.asname, alias.name) if alias.asname else (package, package)


def _is_definition(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.FunctionDef | ast.ClassDef | ast.Assign | ast.AnnAssign)


def _defines(statement: ast.stmt, name: str) -> bool:
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return statement.name == name
    if isinstance(statement, ast.If) and "__name__" in _names_used(statement.test):  # It runs only in a script.
        return False
    if isinstance(statement, ast.Expr):  # A call such as `TABLE.update(...)` changes what it is called on.
        return isinstance(statement.value, ast.Call) and _dotted(statement.value.func).startswith(f"{name}.")
    stored = (node for node in ast.walk(statement) if isinstance(getattr(node, "ctx", None), ast.Store))
    return any(_dotted(node).partition(".")[0] == name for node in stored) or any(
        isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == name for node in ast.walk(statement)
    )


def _dotted(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    return _dotted(node.value) if isinstance(node, ast.Subscript) else getattr(node, "id", "")


def _names_used(node: ast.AST) -> set[str]:
    """`helpers.scale` counts as one name, so that the rest of `helpers` does not."""
    if isinstance(node, ast.Name) or (isinstance(node, ast.Attribute) and _is_plain_chain(node)):
        return {_dotted(node)}
    return {name for child in ast.iter_child_nodes(node) for name in _names_used(child)}


def _is_plain_chain(node: ast.AST) -> bool:
    return _is_plain_chain(node.value) if isinstance(node, ast.Attribute) else isinstance(node, ast.Name)


def _find(name: str) -> _Module | None:
    """Nothing is imported, because `name` may come from a stored run."""
    origin, folders = None, None
    parts = name.split(".")
    for depth, part in enumerate(parts, 1):
        loaded = getattr(sys.modules.get(".".join(parts[:depth])), "__spec__", None)
        if not part.isidentifier() or folders == [] or not (spec := loaded or _look_for(part, folders)):
            return None
        origin, folders = spec.origin, list(spec.submodule_search_locations or ())
    if origin is None or not origin.endswith(".py"):
        return None
    try:
        return _Module(name, Path(origin), _parse(Path(origin).read_bytes()))
    except (OSError, SyntaxError, ValueError):
        return None


def _look_for(name: str, folders: list[str] | None) -> ModuleSpec | None:
    # Looking up a top-level name runs none of its code, and also finds a package that is installed for editing.
    return PathFinder.find_spec(name, folders) if folders else find_spec(name) if name != "__main__" else None


@lru_cache(256)
def _parse(source: bytes) -> ast.Module:
    return ast.parse(source)


def _meaning(node: object, *, docstrings: bool) -> object:
    """Not `ast.unparse`, which quotes f-strings by Python version, nor `ast.dump`, which shows new, empty fields."""
    if isinstance(node, ast.AST):
        fields = [(name, value) for name, value in ast.iter_fields(node) if value not in (None, [])]
        return type(node).__name__, [(name, _meaning(value, docstrings=docstrings)) for name, value in fields]
    if isinstance(node, list):
        return [_meaning(each, docstrings=docstrings) for each in node if docstrings or not _does_nothing(each)]
    return node


def _does_nothing(node: object) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
