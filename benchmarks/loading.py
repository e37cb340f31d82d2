"""Opening a data set with and without its cache, and an epoch of augmented batches."""

import os
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch.utils.data import DataLoader
from torchvision import datasets
from torchvision.transforms import v2

from benchmarks.case import NEW_PROCESS, Case, Inputs, Work, new_process, opened
from robustlab.data.batches import Batches
from robustlab.training.augment import Augment


def _open(cold: bool, options: dict[str, str] | None, inputs: Inputs, count: int) -> Work:
    chosen: dict[str, Any] = options or {"name": "folder", "root": inputs.files(count)}

    def work() -> None:
        os.environ["ROBUSTLAB_CACHE"] = str(inputs.fresh() if cold else inputs.scratch / "cache")
        opened(chosen)

    if not cold:
        work()
    return work


def _epoch(inputs: Inputs, count: int) -> Work:
    os.environ["ROBUSTLAB_CACHE"] = str(inputs.fresh())
    split, augment = opened({"name": "folder", "root": inputs.files(count)}).test.to(inputs.device), Augment()
    return lambda: deque((augment(images) for images, _ in Batches(split, 128, train=True)), 0)


def _torchvision(augmented: bool, workers: int, inputs: Inputs, count: int) -> Work:
    changes = [v2.RandomAffine(6, (0.05, 0.05), (0.9, 1.1), 6), v2.ColorJitter(0.3)] * augmented
    root, steps = (
        inputs.files(count),
        [v2.Resize((32, 32)), *changes, v2.PILToTensor(), v2.ToDtype(torch.float32, True)],
    )

    def work() -> None:
        folder, context = datasets.ImageFolder(root, v2.Compose(steps)), "fork" if workers else None
        for images, _ in DataLoader(folder, 128, augmented, num_workers=workers, multiprocessing_context=context):
            images.to(inputs.device)

    return work


def cases(inputs: Inputs) -> Iterator[Case]:
    def loaders(augmented: bool) -> dict[str, Any]:
        return {f"DataLoader, {n} workers": partial(_torchvision, augmented, n) for n in (0, torch.get_num_threads())}

    yield Case("robustlab --help", NEW_PROCESS, (0,), lambda *_: partial(new_process, "robustlab", "--help"))
    for state in "cold", "warm":
        yield Case(
            f"load a folder, {state}", "Python", (1000, 10_000), partial(_open, state == "cold", None), loaders(False)
        )
        for options in [{"name": "drawn-signs"}, *inputs.sets]:
            yield Case(f"load {options['name']}, {state}", "Python", (0,), partial(_open, state == "cold", options))
    yield Case("load an epoch, augmented", "Python", (1000, 10_000), _epoch, loaders(True))
