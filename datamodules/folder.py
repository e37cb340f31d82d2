"""Any folder of images."""

from itertools import compress
from pathlib import Path
from typing import Literal

import torch

from datamodules.base import ImageData, held_out
from datamodules.decoding import Sample
from datamodules.finding import Finder
from robustlab.data.images import image_files, read_image
from robustlab.runtime.errors import UserError, require

BESIDE_IMAGES = ".csv", ".txt", ".json", ".xml", ".md", ".db", ".ini", ""
"""Files that are plainly not pictures, and so are skipped without a note."""


def _classes(folder: Path, others: list[Path]) -> dict[str, list[Path]]:
    children = sorted(path for path in folder.iterdir() if path.is_dir() and not path.name.startswith((".", "__")))
    return {child.name: files for child in children if (files := image_files(child, others))}


class ImageFolder(ImageData):
    """`train/CLASS/` with `test/CLASS/` or `val/CLASS/`; or, for evaluation only, `CLASS/` alone.

    Args:
        root: The folder. Classes are numbered in the order of their names.
        label: The class of every image, for a folder with no class folders.
        val_share: The share of the training images that is held out, unless there is both a val and a test folder.
        size: The side that images are resized to.
        channels: 3 for RGB, 1 for grey.
        batch_size: The total over all devices.

    Example:
        >>> data = datamodules.ImageFolder("photos", size=64, batch_size=256)
    """

    name = "folder"

    def __init__(
        self,
        root: Path | str | None = None,
        label: str | None = None,
        val_share: float = 0.1,
        size: int = 32,
        channels: Literal[1, 3] = 3,
        batch_size: int = 128,
    ) -> None:
        super().__init__(batch_size)
        self.root, self.label, self.val_share, self._shape = root, label, val_share, (channels, size, size)
        self._test_files: list[str] = []

    @property
    def original_sizes(self) -> set[tuple[int, int]]:
        """The (width, height) of a few of the test files, from all over the set."""
        files = self._test_files[:: len(self._test_files) // 16 + 1]
        return {(image.shape[1], image.shape[0]) for image in map(read_image, map(Path, files))}

    def read(self) -> None:
        if not self.root:
            raise UserError("name the folder of images with --data.root")
        self.read_folders(Path(self.root))

    def read_folders(self, root: Path) -> None:
        """Read the class folders below `root`."""
        require(root.is_dir(), f"{root}: no such folder")
        others: list[Path] = []
        train, val, test = (None if self.label else Finder(root).get(name) for name in ("train", "val", "test"))
        val, test = (val, test) if test else (None, val)
        require(test or not train, f"{root} has a train folder, but no test or val folder")
        testing = {self.label: image_files(root, others)} if self.label else _classes(test or root, others)
        require(any(testing.values()), f"{root} has no images in class folders; for loose images, give their --label")
        training, validating = (_classes(folder, others) if folder else {} for folder in (train, val))
        self.class_names = list(training or testing)
        unseen = sorted((testing.keys() | validating.keys()) - set(self.class_names))
        require(not unseen, f"{root}: no training images of {', '.join(unseen[:5])}")
        numbers = {name: number for number, name in enumerate(self.class_names)}
        listed = training, validating, testing
        parts = [[Sample(str(path), numbers[c]) for c in part for path in part[c]] for part in listed]
        if not validating:
            held = held_out(torch.tensor([sample.label for sample in parts[0]]), range(len(parts[0])), self.val_share)
            parts[:2] = (list(compress(parts[0], side.tolist())) for side in (~held, held))
        if self.test_only:
            self._unread, parts[:2] = {"train": len(parts[0]), "val": len(parts[1])}, ([], [])
        self.train, self.val, self.test = (self.decode(samples, self._shape, root.name) for samples in parts)
        self._test_files = [sample.path for sample in parts[2]]
        if skipped := [path for path in others if path.suffix.lower() not in BESIDE_IMAGES or path.is_dir()]:
            some = ", ".join(str(path.relative_to(root)) for path in skipped[:3])
            self.note = f"Skipped {len(skipped):,} files that are not in a known image format, such as {some}."
