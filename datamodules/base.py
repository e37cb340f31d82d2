"""What every DataModule here shares: uint8 splits in memory, and a validation set cut by whole groups."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor

from robustlab.data.batches import Batches
from robustlab.data.split import Split
from robustlab.runtime.errors import require


class ImageData(pl.LightningDataModule):
    """A subclass's `read` sets `class_names`, `train`, `val` and `test`. Its loaders yield floats in [0, 1]."""

    name: str
    synthetic = False
    batch_size = 128
    """For the loaders below, in total over all devices. A recipe's stages have their own."""
    class_names: list[str]
    train: Split
    val: Split
    test: Split

    def __init__(self) -> None:
        super().__init__()
        self.subsets: dict[str, Split] = {}
        self.note: str | None = None

    def read(self) -> None:
        raise NotImplementedError

    def setup(self, stage: str | None = None) -> None:
        if not hasattr(self, "test"):
            self.read()

    def describe(self) -> dict[str, Any]:
        counts = {"train": len(self.train), "val": len(self.val), "test": len(self.test)}
        return {"name": self.name, "synthetic": self.synthetic, "counts": counts, "note": self.note}

    def train_dataloader(self) -> Batches:
        return Batches(self.train, self.batch_size, train=True, seed=torch.initial_seed() if self._alone() else 0)

    def val_dataloader(self) -> Batches:
        return Batches(self.val, self.batch_size, train=False)

    def test_dataloader(self) -> Batches:
        return Batches(self.test, self.batch_size, train=False)

    def _alone(self) -> bool:
        """Ranks must shuffle alike to get disjoint shares, and their own seeds may differ."""
        return self.trainer is None or self.trainer.world_size == 1


def held_out(labels: Tensor, groups: Sequence[Hashable], share: float, seed: int = 0) -> Tensor:
    """Marks `share` of each class's groups, and at least one of them unless it is the class's only group."""
    require(0 < share < 1, f"the held-out share must be between 0 and 1, not {share}")
    keys = list(zip(labels.tolist(), groups, strict=True))
    by_class: dict[int, list[tuple[int, Hashable]]] = {}
    for key in dict.fromkeys(keys):
        by_class.setdefault(key[0], []).append(key)
    chosen = set()
    for label, members in by_class.items():
        count = min(max(round(share * len(members)), 1), len(members) - 1)
        chosen |= {members[index] for index in np.random.default_rng([seed, label]).permutation(len(members))[:count]}
    return torch.tensor([key in chosen for key in keys], dtype=torch.bool)
