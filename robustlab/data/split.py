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
IMAGE_KEYS = "pixel_values", "images", "image", "img", "inputs", "input", "x"
LABEL_KEYS = "labels", "label", "targets", "target", "y"


@dataclass(frozen=True)
class Split:
    """Images with their class numbers: a DataModule's `train`, `val` or `test`.

    Attributes:
        images: NCHW; uint8, or floats in [0, 1].
        labels: One class number for each image.
        tracks: Where it is known, a number for each image that the frames of one physical object share.
        files: Where it is known, each image's path, as an array of text.
        attributes: Further labels, with a row for each image.

    Example:
        >>> sample = data.test[data.test.sample(100)]
        >>> robustlab.evaluate(model, (sample.images, sample.labels), ["clean"])
    """

    images: Tensor
    labels: Tensor
    mapping: mmap.mmap | None = field(default=None, repr=False, compare=False)
    tracks: Tensor | None = field(default=None, repr=False, compare=False)
    files: np.ndarray | None = field(default=None, repr=False, compare=False)
    attributes: Tensor | None = field(default=None, repr=False, compare=False)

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
        return Split, (self.images, self.labels, None, self.tracks, self.files, self.attributes)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: Tensor | slice) -> "Split":
        if self.mapping and not self.images._version and hasattr(mmap, "MADV_DONTNEED"):
            self.mapping.madvise(mmap.MADV_DONTNEED)  # hand back the pages read so far, none of which was changed
        tracks, attributes = (None if part is None else part[index] for part in (self.tracks, self.attributes))
        mapping = self.mapping if isinstance(index, slice) else None
        files = None if self.files is None else self.files[index if isinstance(index, slice) else index.cpu().numpy()]
        return Split(self.images[index], self.labels[index], mapping, tracks, files, attributes)

    def chunks(self) -> Iterator["Split"]:
        """The split in order, a few megabytes at a time."""
        size = max(CHUNK_BYTES * len(self) // max(self.images.nbytes, 1), 1)
        return (self[first : first + size] for first in range(0, len(self), size))

    @classmethod
    def join(cls, parts: list["Split"]) -> "Split":
        """The parts one after another. An image whose track is not known counts as a track by itself."""
        require(parts, "there are no images")
        images, labels, tracks = torch.cat([p.images for p in parts]), torch.cat([p.labels for p in parts]), None
        if any(part.tracks is not None for part in parts):
            own = (torch.arange(len(part)) if part.tracks is None else part.tracks for part in parts)
            tracks = torch.cat([numbers * len(parts) + place for place, numbers in enumerate(own)])
        files = np.concatenate([np.full(len(p), "", object) if p.files is None else p.files for p in parts])
        return cls(images, labels, None, tracks, files if any(files) else None)

    def to(self, device: torch.device | str) -> "Split":
        """The images, labels and attributes on that device."""
        attributes = None if self.attributes is None else self.attributes.to(device)
        return Split(self.images.to(device), self.labels.to(device), attributes=attributes)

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
        """A SHA-256 of the pixels and labels."""
        digest = hashlib.sha256()
        for tensor in chain((chunk.images for chunk in self.chunks()), [self.labels]):
            digest.update(tensor.detach().cpu().contiguous().numpy().data)
        return digest.hexdigest()


def unpack(batch: Any) -> tuple[Tensor, Tensor]:
    """The images and labels of a loader's batch, which is (images, labels, ...) or a dict with the usual keys."""
    if isinstance(batch, Mapping):
        found = [next((batch[key] for key in keys if key in batch), None) for keys in (IMAGE_KEYS, LABEL_KEYS)]
        wanted = f"one of {', '.join(IMAGE_KEYS)} and one of {', '.join(LABEL_KEYS)}"
        require(all(part is not None for part in found), f"a dict batch needs {wanted}, not {list(batch)}")
        batch = found
    require(isinstance(batch, Sequence) and len(batch) >= 2, "expected (images, labels), or batches of them")
    return torch.as_tensor(batch[0]), torch.as_tensor(batch[1])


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

    def setup(self, stage: str | None = None) -> None:
        """Read the images."""

    def describe(self) -> dict[str, Any]:
        """Plain values recorded with every result: `name`, `synthetic`, `counts` and any `note`."""
