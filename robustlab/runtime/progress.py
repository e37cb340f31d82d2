"""Messages and progress bars, on standard error and from the first process only."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm.auto import tqdm

from robustlab.runtime.ranks import is_writer


def say(message: str) -> None:
    """Tell the user what is happening."""
    if is_writer():
        (print if redraw_rarely() else tqdm.write)(message, file=sys.stderr)


def redraw_rarely() -> bool:
    """Whether bars go to a log file, which every redraw lengthens."""
    return not sys.stderr.isatty()


class _Lines(tqdm):
    """For a log file: a plain line now and then, with no codes that move a cursor."""

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        if msg is None:
            say(f"  {self}")


def bar[T](description: str, total: int, items: Iterable[T] | None = None) -> "tqdm[T]":
    """A bar that appears once the work has taken a moment."""
    options: dict[str, Any] = {"leave": False, "disable": not is_writer()}
    if redraw_rarely():
        form = "{desc}: {n_fmt}/{total_fmt}, {elapsed}"
        return _Lines(items, description, total, delay=30, mininterval=30, maxinterval=60, bar_format=form, **options)
    return tqdm(items, description, total, delay=1, mininterval=0.2, **options)
