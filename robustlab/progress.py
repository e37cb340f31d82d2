"""Messages and progress bars, on standard error and from the first process only."""

import os
import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm.auto import tqdm

T = TypeVar("T")


def is_first_process() -> bool:
    """Told from the launcher's variables, so it is known before the processes have met."""
    names = ["RANK"] if "RANK" in os.environ else ["LOCAL_RANK", "NODE_RANK", "SLURM_PROCID"]
    return all(os.environ.get(name, "0") == "0" for name in names)


def say(message: str) -> None:
    if is_first_process():
        tqdm.write(message, file=sys.stderr)


def redraw_rarely() -> bool:
    """Whether bars go to a log file, which every redraw lengthens."""
    return not sys.stderr.isatty()


def bar(description: str, total: int, items: Iterable[T] | None = None) -> "tqdm[T]":
    """A bar that appears once the work has taken a moment."""
    pause, delay = (30, 30) if redraw_rarely() else (0.2, 1)
    return tqdm(items, description, total, leave=False, delay=delay, mininterval=pause, disable=not is_first_process())
