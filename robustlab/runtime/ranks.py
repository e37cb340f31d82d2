"""Working with the other processes of a distributed job, or alone if there are none."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import torch.distributed as dist

T = TypeVar("T")
_alone = ContextVar("alone", default=False)


@contextmanager
def alone() -> Iterator[None]:
    """Act as the only process, even inside a distributed job."""
    token = _alone.set(True)
    try:
        yield
    finally:
        _alone.reset(token)


def process_rank() -> tuple[int, int]:
    """This process's rank, and the number of processes."""
    together = dist.is_available() and dist.is_initialized() and not _alone.get()
    return (dist.get_rank(), dist.get_world_size()) if together else (0, 1)


def is_writer() -> bool:
    """Whether this is the one process that writes outputs."""
    return process_rank()[0] == 0


def gather(value: T) -> list[T]:
    """Every process's value, by rank. It returns once all have arrived."""
    values: list[Any] = [value] * process_rank()[1]
    if len(values) > 1:
        dist.all_gather_object(values, value)
    return values


def broadcast(value: T) -> T:
    """The first process's value."""
    values = [value]
    if process_rank()[1] > 1:
        dist.broadcast_object_list(values)
    return values[0]


def barrier() -> None:
    """Wait until every process has come this far."""
    if process_rank()[1] > 1:
        dist.barrier()
