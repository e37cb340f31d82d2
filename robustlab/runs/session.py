"""The state of the process while it trains or evaluates a run: its signals, Lightning's advice, and a folder's lock."""

import logging
import signal
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from robustlab.runtime.files import claim
from robustlab.runtime.lightning import fabric, pl
from robustlab.runtime.progress import say
from robustlab.runtime.ranks import on_writer

DELIBERATE = (
    r".*module\(s\) in eval mode at the start of training",
    r"You defined a `validation_step` but have no `val_dataloader`",
    r"The `srun` command is available on your system but is not used",
    r"GPU available but not used",
    r"You're resuming from a checkpoint that ended before the epoch ended",
    r"The number of training batches .* is smaller than the logging interval",
    r"`isinstance\(treespec, LeafSpec\)` is deprecated",
)
"""Lightning's warnings about choices that a study makes on purpose."""


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Leave out the announcements that each stage's Trainer would repeat, and the `DELIBERATE` warnings."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        for message in DELIBERATE:
            warnings.filterwarnings("ignore", message)
        for logger in (logging.getLogger(package.__name__) for package in (pl, fabric)):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.WARNING)
        yield


@contextmanager
def stopping_on_sigterm(advice: str) -> Iterator[None]:
    """Exit with status 143 and one line of `advice`. Left to itself, Lightning would exit as if all had gone well."""

    def stop(number: int, frame: object) -> None:
        say(f"Stopped by SIGTERM. {advice}")
        raise SystemExit(128 + number)

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, stop) or signal.SIG_DFL)
        yield


@contextmanager
def holding(choose: Callable[[], Path], prepare: Callable[[Path], None]) -> Iterator[Path]:
    """Rank 0 chooses a folder, locks it against other commands and prepares it. Every rank is given its path."""
    with ExitStack() as stack:

        def take() -> Path:
            stack.callback(claim(folder := choose()).release)
            prepare(folder)
            return folder

        yield on_writer(take)
