"""What every DataModule here shares: uint8 splits in memory, and a validation set cut by whole groups."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor

from datamodules.decoding import Sample, decode
from robustlab.data.batches import Batches
from robustlab.data.preprocessing import Preprocessing
from robustlab.data.split import Split
from robustlab.runtime.errors import UserError, require
from robustlab.runtime.lightning import MIXED, pl, require_our_package


class ImageData(pl.LightningDataModule):
    """The base of our DataModules. Their loaders yield (float images in [0, 1], labels).

    For a data set of your own, set `name` and write `read`.

    Args:
        batch_size: The total over all devices, which get disjoint shares of each batch.

    Attributes:
        train: The training images, once `setup` has run; `val` and `test` likewise.
        subsets: Named held-out images that some attacks are meant for.
        preprocessing: A hub model's own resize and crop, to use in place of `size`. Set it before `setup`.
        test_only: Whether the training images may be left unread.
    """

    name: str
    synthetic = False
    class_names: list[str]
    train: Split
    val: Split
    test: Split

    def __init__(self, batch_size: int = 128) -> None:
        super().__init__()
        require(batch_size >= 1, "batch_size must be at least 1")
        self.batch_size, self.test_only, self.preprocessed = batch_size, False, False
        self.subsets: dict[str, Split] = {}
        self.note: str | None = None
        self.preprocessing: Preprocessing | None = None
        self._unread: dict[str, int] = {}

    @property  # type: ignore[override]
    def trainer(self) -> pl.Trainer | None:
        """The Trainer that is using these data."""
        return self._trainer

    @trainer.setter
    def trainer(self, trainer: pl.Trainer | None) -> None:
        require_our_package(trainer)
        self._trainer = trainer

    def __iter__(self) -> NoReturn:
        """A Trainer from the other Lightning package takes a DataModule for a loader, and so comes here."""
        raise UserError(MIXED)

    @property
    def shape(self) -> tuple[int, ...]:
        """An image's (channels, height, width), once `setup` has run."""
        return tuple(self.test.images.shape[1:])

    def read(self) -> None:
        """Set `class_names`, `train`, `val` and `test`."""
        raise NotImplementedError

    def prepare_data(self) -> None:
        """Download and decode into the cache. Lightning does this in one process on each node, while the rest wait."""
        self.setup()

    def setup(self, stage: str | None = None) -> None:
        """Read the images, from the cache if they are there."""
        if not hasattr(self, "test"):
            self.read()

    def decode(self, samples: Sequence[Sample], shape: Sequence[int], title: str) -> Split:
        """Image files as a split, through the cache."""
        self.preprocessed = bool(self.preprocessing)
        split = decode(samples, shape, title, self.preprocessing)
        split = replace(split, files=np.array([sample.path for sample in samples], object))
        if not samples or not all(sample.track for sample in samples):
            return split
        numbers: dict[tuple[int, str], int] = {}
        return replace(
            split, tracks=torch.tensor([numbers.setdefault((s.label, s.track), len(numbers)) for s in samples])
        )

    def describe(self) -> dict[str, Any]:
        """The plain values that are recorded with every result."""
        counts = {"train": len(self.train), "val": len(self.val), "test": len(self.test)} | self._unread
        return {"name": self.name, "synthetic": self.synthetic, "counts": counts, "note": self.note}

    def train_dataloader(self) -> Batches:
        require(len(self.train), "these data have no training images")
        return Batches(self.train, self.batch_size, train=True, seed=torch.initial_seed() if self._alone() else 0)

    def val_dataloader(self) -> Batches:
        return Batches(self.val, self.batch_size, train=False)

    def test_dataloader(self) -> Batches:
        return Batches(self.test, self.batch_size, train=False)

    predict_dataloader = test_dataloader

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
