"""Batches cut from tensors that already sit on the device."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from robustlab.data.images import as_float
from robustlab.data.split import Split
from robustlab.runtime.errors import require
from robustlab.runtime.ranks import process_rank


class Batches:
    """Yields (float images, labels). `batch_size` is the total over all processes, which get disjoint shares.

    For training, the order depends on `seed` and the epoch alone, and every batch is full. `balance` draws each class
    with a chance proportional to its size to the power 1 - balance. A `share` of each batch is drawn from `extra`
    instead, which leaves the number of batches as it is. Otherwise each image comes once, in order.
    A split's `attributes`, if it has any, come third; they are NaN for extra images.
    """

    def __init__(
        self,
        split: Split,
        batch_size: int,
        *,
        train: bool,
        balance: float = 0,
        seed: int = 0,
        extra: Split | None = None,
        share: float = 0,
    ) -> None:
        self.split, self.batch_size = split, min(batch_size, len(split))
        self.train, self.balance, self.seed, self.epoch = train, balance, seed, 0
        self.extra, self.share = extra, share
        if train:
            self.sampler = self  # Lightning calls `set_epoch` on a loader's sampler

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch whose order the next pass has."""
        self.epoch = epoch

    def __len__(self) -> int:
        return len(self._batches())

    def __iter__(self) -> Iterator[tuple[Tensor, ...]]:
        split, (rank, processes) = self.split, process_rank()
        count = round(self.share * self.batch_size) if self.extra else 0
        random = np.random.default_rng([self.seed, self.epoch, 1])
        for index in self._batches():
            batch = [as_float(split.images[index]), split.labels[index]]
            batch += [] if split.attributes is None else [split.attributes[index]]
            if self.extra:
                drawn = self.extra[torch.from_numpy(random.integers(len(self.extra), size=count)[rank::processes])]
                replacements = as_float(drawn.images), drawn.labels, torch.tensor(torch.nan)
                for part, values in zip(batch, replacements, strict=False):
                    part[: len(drawn)] = values
            yield tuple(batch)

    def _batches(self) -> list[Tensor]:
        rank, processes = process_rank()
        device, count = self.split.images.device, len(self.split)
        if not self.train:
            return list(torch.arange(count, device=device)[rank::processes].split(self.batch_size))
        require(self.batch_size >= 2 * processes, f"batch_size must be at least {2 * processes} on {processes} devices")
        random = np.random.default_rng([self.seed, self.epoch])
        order = random.permutation(count)
        if self.balance:
            labels = self.split.labels.cpu().numpy()
            chance = np.bincount(labels)[labels].astype(float) ** -self.balance
            order = random.choice(count, count, p=chance / chance.sum())
        full = torch.from_numpy(order[: count - count % self.batch_size]).to(device)
        return list(full.view(-1, self.batch_size)[:, rank::processes])
