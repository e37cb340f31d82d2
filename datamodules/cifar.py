"""CIFAR-10 and CIFAR-100 (Krizhevsky, 2009)."""

from pathlib import Path
from typing import Any

import torch
from torchvision import datasets

from datamodules.base import held_out
from datamodules.downloads import downloaded
from datamodules.folder import ImageFolder
from robustlab.data.split import Split
from robustlab.runtime.errors import UserError, require


class CIFAR10(ImageFolder):
    """CIFAR, with validation images held out of the training set.

    Args:
        root: torchvision's folder, or `train/CLASS/` and `test/CLASS/`. Without it, the set is downloaded.
        val_share: The share of the training images that is held out.
        batch_size: The total over all devices.

    Example:
        >>> data = datamodules.CIFAR10(batch_size=256)
    """

    name, classes = "cifar10", 10
    source: Any = datasets.CIFAR10

    def __init__(self, root: Path | str | None = None, val_share: float = 0.04, batch_size: int = 128) -> None:
        super().__init__(root, val_share=val_share, batch_size=batch_size)

    def read(self) -> None:
        root = Path(self.root) if self.root else downloaded(self.name, lambda to: self.source(to, download=True))
        root = root.parent if root.name == self.source.base_folder else root
        if (root / self.source.base_folder).is_dir():
            self._read_batches(root)
        else:
            self.read_folders(root)
        found = len(self.class_names)
        require(found == self.classes, f"{root} has {found} classes, but {self.name} has {self.classes}")
        if (total := sum(self.describe()["counts"].values())) != 60_000:
            self.note = f"These are {total:,} of {self.name}'s 60,000 images. {self.note or ''}".strip()

    def _read_batches(self, root: Path) -> None:
        try:  # torchvision checks each file's MD5 before it unpickles it
            sets = [self.source(root, train=train) for train in (True, False)]
        except RuntimeError:
            raise UserError(f"{root / self.source.base_folder} is incomplete or damaged") from None
        train, self.test = (
            Split(torch.from_numpy(part.data).permute(0, 3, 1, 2).contiguous(), torch.tensor(part.targets))
            for part in sets
        )
        held = held_out(train.labels, range(len(train)), self.val_share)
        self.class_names, self.train, self.val = sets[0].classes, train[~held], train[held]


class CIFAR100(CIFAR10):
    """CIFAR-100, with the same options as CIFAR-10."""

    name, classes, source = "cifar100", 100, datasets.CIFAR100
