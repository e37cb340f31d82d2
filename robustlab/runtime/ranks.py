"""Working with the other processes of a distributed job, or alone if there are none."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from robustlab.runtime.errors import UserError

MESSAGE_BYTES = 32 << 20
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
    """This process's rank, and the number of processes. A process that has joined no others is rank 0 of 1."""
    together = dist.is_available() and dist.is_initialized() and not _alone.get()
    return (dist.get_rank(), dist.get_world_size()) if together else (0, 1)


def is_writer() -> bool:
    """Whether this is rank 0, the one process that writes outputs and messages."""
    return process_rank()[0] == 0


def gather[T](value: T) -> list[T]:
    """Every process's value, by rank. The values are pickled, so use `gather_rows` for images."""
    values: list[Any] = [value] * process_rank()[1]
    if len(values) > 1:
        dist.all_gather_object(values, value)
    return values


def gather_rows(rows: Tensor | None) -> list[Tensor]:
    """Every process's tensor, on the CPU and by rank. Their lengths may differ, and a process may have none."""
    rank, processes = process_rank()
    if processes == 1:
        return [] if rows is None else [rows.cpu()]
    device = torch.device("cuda", torch.cuda.current_device()) if dist.get_backend() == "nccl" else "cpu"
    parts = []
    for source, form in enumerate(gather(None if rows is None else (rows.shape, rows.dtype))):
        if form:
            part = (
                rows.cpu().contiguous() if rows is not None and source == rank else torch.empty(form[0], dtype=form[1])
            )
            for piece in part.view(-1).view(torch.uint8).split(MESSAGE_BYTES):
                dist.broadcast(sent := piece.to(device), source)
                if source != rank:
                    piece.copy_(sent)
            parts.append(part)
    return parts


def broadcast[T](value: T) -> T:
    """The value that rank 0 has."""
    values = [value]
    if process_rank()[1] > 1:
        dist.broadcast_object_list(values)
    return values[0]


def barrier() -> None:
    """Wait until every process has come this far."""
    if process_rank()[1] > 1:
        dist.barrier()


def on_writer[T](work: Callable[[], T]) -> T:
    """Do `work` on rank 0 alone. Every rank then returns its result, or raises its refusal."""
    outcome: Any = None
    if is_writer():
        try:
            outcome = work()
        except (UserError, OSError) as error:
            outcome = error
    if isinstance(outcome := broadcast(outcome), UserError | OSError):
        raise outcome
    return outcome
