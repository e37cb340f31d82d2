"""A model's outputs on a whole split, and a whole split attacked. Each process does a share, and all get the result."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
from torch import Tensor, nn

from robustlab.attacks.core.checks import is_right
from robustlab.attacks.core.engine import PROBE, Prepared, usual_batch_size
from robustlab.attacks.core.guard import isolated
from robustlab.attacks.core.spec import parse
from robustlab.attacks.core.victim import Ledger
from robustlab.data.images import as_float
from robustlab.data.split import Split
from robustlab.runtime.progress import bar
from robustlab.runtime.ranks import gather, process_rank


def in_batches(title: str, data: Split, device: torch.device) -> Iterator[tuple[Tensor, Tensor]]:
    """All of `data` in order, on this process, as float images and labels."""
    firsts = range(0, len(data), size := usual_batch_size(data.images, device))
    for first in bar(title, len(firsts), firsts):
        batch = data[torch.arange(first, min(first + size, len(data)))].to(device)
        yield as_float(batch.images), batch.labels


def _each_batch(title: str, data: Split, device: torch.device, work: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    rank, processes = process_rank()
    share = data[len(data) * rank // processes : len(data) * (rank + 1) // processes]
    mine = [work(*batch).cpu() for batch in in_batches(title, share, device)]
    return torch.cat([part for parts in gather(mine) for part in parts])


def outputs(model: nn.Module, data: Split, device: torch.device) -> Tensor:
    with isolated(model.to(device), device, 0), torch.no_grad():
        return _each_batch("predicting", data, device, lambda images, _: model(images))


def accuracy(model: nn.Module, data: Split, device: torch.device) -> float:
    return int(is_right(outputs(model, data, device), data.labels).sum()) / len(data)


def attacked(model: nn.Module, data: Split, spec: str, device: torch.device, **changes: float) -> Split:
    """The images attacked for their whole budget, unless the attack's nature is to stop at the boundary."""
    parsed, ledger = parse(spec), Ledger()
    parsed = replace(parsed, options=parsed.options | changes)
    with isolated(model.to(device), device, 0):
        target = Prepared(model, as_float(data.images[:PROBE].to(device)), data.labels[:PROBE].to(device))

        def attack(images: Tensor, labels: Tensor) -> Tensor:
            if parsed.kind.search == "boundary":
                return target.worst_case(parsed, images, labels, 0)
            return target.full_strength(parsed, images, labels, 0, ledger)

        return Split(_each_batch(spec, data, device, attack), data.labels)
