"""Batches collected on disk, so that evaluating more images takes no more memory."""

import tempfile
import weakref
from collections.abc import Iterable

import torch

from robustlab.data.images import as_float
from robustlab.data.split import Split
from robustlab.runtime.errors import require


class Spool:
    """The file is in the system's temporary folder, has no name, and goes with the last thing that uses it."""

    def __init__(self, batches: Iterable[Split] = ()) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._labels: list[int] = []
        self._kind: tuple[torch.Size, torch.dtype] | None = None
        for batch in batches:
            self.add(batch)

    def __len__(self) -> int:
        return len(self._labels)

    def add(self, batch: Split) -> None:
        """Append a batch, whose images must have the shape and type of the earlier ones."""
        images = batch.images if batch.images.dtype == torch.uint8 else as_float(batch.images)
        self._kind = self._kind or (images.shape[1:], images.dtype)
        require(self._kind == (images.shape[1:], images.dtype), "the batches differ in their images' shape or type")
        self._file.write(images.cpu().contiguous().numpy().data)
        self._labels += batch.labels.tolist()

    def split(self) -> Split:
        """Everything added so far, mapped from the file."""
        require(self._labels, "there are no images")
        assert self._kind
        self._file.flush()
        return Split.mapped(self._file, *self._kind, torch.tensor(self._labels))
