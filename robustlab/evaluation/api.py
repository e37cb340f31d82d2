"""`robustlab.evaluate`."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from robustlab.attacks.core.checks import check_input
from robustlab.data.split import Split
from robustlab.data.spool import Spool
from robustlab.evaluation.battery import Item, choose
from robustlab.evaluation.results import Results
from robustlab.evaluation.runner import run_battery
from robustlab.evaluation.settings import Settings
from robustlab.runtime.errors import require
from robustlab.runtime.ranks import alone


def as_split(batch: Any) -> Split:
    require(isinstance(batch, Sequence) and len(batch) >= 2, "expected (images, labels), or batches of them")
    split = Split(torch.as_tensor(batch[0]).detach(), torch.as_tensor(batch[1]))
    check_input(split.images, split.labels)
    return split


def evaluate(
    model: nn.Module,
    data: tuple[Tensor, Tensor] | Iterable[Any],
    attacks: Iterable[Item] | None = None,
    *,
    battery: str | Path | None = None,
    threat: str | None = None,
    substitutes: Mapping[str, nn.Module] | None = None,
    **settings: Any,
) -> Results:
    """Measure a model's accuracy under attack, on the device where it is. The model is left as it was.

    Args:
        model: Maps NCHW images in [0, 1] to logits.
        data: (images, labels), or a DataLoader of them, which is read once, into a temporary file.
        attacks: SPECs such as `strong:eps=8/255`, or battery entries as dicts.
        battery: A battery's name or file; `standard` if there are no `attacks` either.
        threat: For `attacks`; `adaptive` by default.
        substitutes: The model to attack under each transfer threat, by the threat's name.
        settings: `limit`, `seed`, `batch_size`, `pi` and `calls`, as on the command line.
    """
    entries = choose(battery, attacks, threat, default="standard")
    if isinstance(data, Sequence) and len(data) == 2 and hasattr(data[0], "shape"):
        test = as_split(data)
    else:
        test = Spool(map(as_split, data)).split()
    subsets = {entry.images: test for entry in entries if entry.images and not battery}
    with alone():  # in a distributed job the other ranks may not call this, or may have other images
        return run_battery(model, test, entries, Settings(**settings), subsets=subsets, substitutes=substitutes)
