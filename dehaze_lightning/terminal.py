"""What people read while a command works. It goes to stderr, so that stdout holds only results."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import track

T = TypeVar("T")

# Markup is off because messages hold file names, which may contain brackets.
console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def say(message: str) -> None:
    console.print(message)


def with_progress(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    yield from track(items, description, total, console=console, transient=True, disable=not console.is_terminal)


def listing(lines: Sequence[object], limit: int = 10) -> str:
    """An indented list, cut short after `limit` lines."""
    rest = [f"... and {len(lines) - limit} more"] if len(lines) > limit else []
    return "\n".join(f"  {line}" for line in [*lines[:limit], *rest])


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
