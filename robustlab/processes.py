"""Working with the other processes of a distributed job, or alone if there are none."""

from typing import Any, TypeVar

import torch.distributed as dist

T = TypeVar("T")


def process_rank() -> tuple[int, int]:
    """This process's rank, and the number of processes."""
    return (dist.get_rank(), dist.get_world_size()) if dist.is_available() and dist.is_initialized() else (0, 1)


def is_writer() -> bool:
    """Whether this is the one process that writes outputs."""
    return process_rank()[0] == 0


def gather(value: T) -> list[T]:
    """Every process's value, by rank. It returns once all have arrived."""
    values: list[Any] = [value] * process_rank()[1]
    if len(values) > 1:
        dist.all_gather_object(values, value)
    return values


def agreed(value: T) -> T:
    """The first process's value."""
    return gather(value)[0]
