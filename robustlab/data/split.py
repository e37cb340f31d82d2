"""What studies and batteries expect of a data set."""

import hashlib
import mmap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import IO, Any, Protocol

import numpy as np
import torch
from torch import Tensor

from robustlab.runtime.errors import require

CHUNK_BYTES = 8 << 20


@dataclass(frozen=True)
class Split:
    """Images (NCHW; uint8, or floats in [0, 1]) with their class numbers."""

    images: Tensor
    labels: Tensor
    mapping: mmap.mmap | None = field(default=None, repr=False, compare=False)

    @classmethod
    def mapped(cls, file: IO[bytes], shape: Sequence[int], dtype: torch.dtype, labels: Tensor) -> "Split":
        """Images that stay in `file`. Changing them does not change the file."""
        if not len(labels):
            return cls(torch.empty(0, *shape, dtype=dtype), labels)
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        with torch.inference_mode(False):
            images = torch.frombuffer(mapping, dtype=dtype)
            return cls(images.view(len(labels), *shape), labels, mapping)

    def __reduce__(self) -> tuple[Any, ...]:
        return Split, (self.images, self.labels)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: Tensor | slice) -> "Split":
        if self.mapping and not self.images._version and hasattr(mmap, "MADV_DONTNEED"):
            self.mapping.madvise(mmap.MADV_DONTNEED)  # hand back the pages read so far, none of which was changed
        return Split(self.images[index], self.labels[index], self.mapping if isinstance(index, slice) else None)

    def chunks(self) -> Iterator["Split"]:
        size = max(CHUNK_BYTES * len(self) // max(self.images.nbytes, 1), 1)
        return (self[first : first + size] for first in range(0, len(self), size))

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
        for tensor in chain((chunk.images for chunk in self.chunks()), [self.labels]):
            digest.update(tensor.detach().cpu().contiguous().numpy().data)
        return digest.hexdigest()


def title_of(described: Mapping[str, Any]) -> str:
    """What tables and plots call a data set, from its `describe()`."""
    return described.get("name", "the given images") + " (synthetic)" * described.get("synthetic", False)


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
