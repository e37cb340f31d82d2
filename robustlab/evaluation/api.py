"""`robustlab.evaluate`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from robustlab.attacks.core.checks import check_input
from robustlab.attacks.prepared import CALLS
from robustlab.data.split import Split, unpack
from robustlab.data.spool import Spool
from robustlab.evaluation.battery import Item, choose
from robustlab.evaluation.results import Results
from robustlab.evaluation.runner import run_battery
from robustlab.evaluation.settings import Settings
from robustlab.runtime.ranks import alone


def as_split(batch: Any) -> Split:
    """A loader's batch, checked."""
    images, labels = unpack(batch)
    split = Split(images.detach(), labels)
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
    surrogate: Callable[[Tensor], Tensor] | None = None,
    limit: int | None = None,
    seed: int = 0,
    batch_size: int | None = None,
    pi: float = 0.5,
    calls: int = CALLS,
    save_images: bool = False,
) -> Results:
    """Measure a model's accuracy under attack, on the device where it is. The model is left as it was.

    Args:
        model: Maps NCHW images in [0, 1] to logits.
        data: (images, labels), or a DataLoader of such pairs or of dicts. It is read once, into a temporary file.
        attacks: SPECs such as `strong:eps=8/255`, or battery entries as dicts.
        battery: A battery's name or file; `standard` if there are no `attacks` either.
        threat: For `attacks`; `adaptive` by default.
        substitutes: The model to attack under each transfer threat, by the threat's name.
        surrogate: A differentiable imitation of the model, to search through as well. The model still judges.
        limit: Use a seeded sample of this many images, stratified by class, in place of the battery's own limits.
        seed: For that sample and for the attacks.
        batch_size: Images attacked at once; by default chosen from the device and the image size.
        pi: The weight of robust accuracy in weighted robust accuracy.
        calls: Passes per image that an adaptive search may spend on a costly pipeline.
        save_images: Keep every attacked image in the results' `attacked`, not just a few examples.

    Example:
        >>> results = robustlab.evaluate(model, (images, labels), ["strong:eps=8/255"])
        >>> results.rows[0]["robust"], results.rows[0]["reliable"]
    """
    entries = choose(battery, attacks, threat, default="standard")
    settings = Settings(limit, seed, batch_size, pi, calls, save_images)
    is_one_batch = isinstance(data, Mapping) or (
        isinstance(data, Sequence) and len(data) == 2 and hasattr(data[0], "shape")
    )
    test = as_split(data) if is_one_batch else Spool(map(as_split, data)).split()
    subsets = {entry.images: test for entry in entries if entry.images and not battery}
    with alone():  # in a distributed job the other ranks may not call this, or may have other images
        return run_battery(
            model, test, entries, settings, subsets=subsets, substitutes=substitutes, surrogate=surrogate
        )
