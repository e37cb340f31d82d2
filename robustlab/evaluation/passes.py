"""A model's outputs on a whole split, and a whole split attacked. Each process does a share, and all get the result."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor, nn

from robustlab.attacks.engine import PROBE, Target
from robustlab.attacks.guard import is_right, isolated
from robustlab.attacks.spec import parse
from robustlab.attacks.victim import Ledger
from robustlab.data import Split
from robustlab.evaluation.scoring import Settings
from robustlab.images import as_float
from robustlab.processes import gather, process_rank
from robustlab.progress import bar


def _each_batch(title: str, data: Split, device: torch.device, work: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    (rank, processes), size = process_rank(), Settings().batch_size_for(data, device)
    batches = [index for index in torch.arange(len(data)).tensor_split(processes)[rank].split(size) if len(index)]
    mine = [
        work(as_float(data.images[index].to(device)), data.labels[index].to(device)).cpu()
        for index in bar(title, len(batches), batches)
    ]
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
        target = Target(model, as_float(data.images[:PROBE].to(device)), data.labels[:PROBE].to(device))

        def attack(images: Tensor, labels: Tensor) -> Tensor:
            if parsed.kind.search == "boundary":
                return target.worst_case(parsed, images, labels, 0)
            return target.full_strength(parsed, images, labels, 0, ledger)

        return Split(_each_batch(spec, data, device, attack), data.labels)
