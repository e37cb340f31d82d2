"""A model's outputs on a whole split, and a whole split attacked. Each process does a share, and all get the result."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
from torch import Tensor, nn

from robustlab.attacks.core.batches import usual_batch_size
from robustlab.attacks.core.checks import is_right
from robustlab.attacks.core.guard import isolated
from robustlab.attacks.core.spec import parse
from robustlab.attacks.core.victim import Ledger
from robustlab.attacks.judge import PROBE
from robustlab.attacks.prepared import Prepared
from robustlab.data.images import as_float
from robustlab.data.split import Split
from robustlab.runtime.progress import bar
from robustlab.runtime.ranks import gather_rows, process_rank


def in_batches(title: str, data: Split, device: torch.device) -> Iterator[tuple[Tensor, Tensor]]:
    """All of `data` in order, on this process, as float images and labels."""
    firsts = range(0, len(data), size := usual_batch_size(data.images, device))
    for first in bar(title, len(firsts), firsts):
        batch = data[torch.arange(first, min(first + size, len(data)))].to(device)
        yield as_float(batch.images), batch.labels


def own_share(data: Split) -> slice:
    """This process's part of `data`. The parts follow each other by rank."""
    rank, processes = process_rank()
    return slice(len(data) * rank // processes, len(data) * (rank + 1) // processes)


def _each_batch(title: str, data: Split, device: torch.device, work: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    mine = [work(*batch).cpu() for batch in in_batches(title, data[own_share(data)], device)]
    parts = gather_rows(torch.cat(mine) if mine else None)
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def outputs(model: nn.Module, data: Split, device: torch.device) -> Tensor:
    """What the model returns for each image."""
    with isolated(model.to(device), device, 0), torch.no_grad():
        return _each_batch("predicting", data, device, lambda images, _: model(images))


def accuracy(model: nn.Module, data: Split, device: torch.device) -> float:
    """The share of the images that the model classifies rightly."""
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
