"""What studies and batteries expect of a data set."""

import hashlib
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from robustlab.errors import require


@dataclass(frozen=True)
class Split:
    """Images (NCHW; uint8, or floats in [0, 1]) with their class numbers."""

    images: Tensor
    labels: Tensor

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: Tensor | slice) -> "Split":
        return Split(self.images[index], self.labels[index])

    @classmethod
    def join(cls, parts: list["Split"]) -> "Split":
        require(parts, "there are no images")
        return cls(torch.cat([part.images for part in parts]), torch.cat([part.labels for part in parts]))

    def to(self, device: torch.device | str) -> "Split":
        return Split(self.images.to(device), self.labels.to(device))

    def sample(self, limit: int | None, seed: int = 0) -> Tensor:
        """Positions of a seeded sample with each class in proportion. A smaller sample lies within a larger one."""
        if limit is None or limit >= len(self):
            return torch.arange(len(self))
        labels = self.labels.cpu().numpy()
        random = np.random.default_rng(seed)
        turn = np.empty(len(labels))
        for label in np.unique(labels):
            members = np.flatnonzero(labels == label)
            turn[members] = (random.permutation(len(members)) + random.random()) / len(members)
        return torch.from_numpy(np.sort(turn.argsort(kind="stable")[:limit]))

    def digest(self) -> str:
        digest = hashlib.sha256()
        for tensor in (self.images, self.labels):
            digest.update(tensor.detach().cpu().contiguous().numpy().data)
        return digest.hexdigest()


class Data(Protocol):
    """A DataModule after `setup()`."""

    class_names: list[str]
    train: Split
    val: Split
    test: Split
    subsets: dict[str, Split]
    """Named held-out images that some attacks are meant for, such as `us-stop-signs`."""

    def setup(self, stage: str | None = None) -> None: ...

    def describe(self) -> dict[str, Any]:
        """Plain values recorded with every result: `name`, `synthetic`, `counts` and any `note`."""
