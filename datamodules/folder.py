"""Any folder of images."""

from pathlib import Path
from typing import Literal

from datamodules.annotations import Finder
from datamodules.base import ImageData, held_out
from datamodules.decoding import Sample, decode
from robustlab.errors import UserError, require
from robustlab.images import image_files


def _classes(folder: Path) -> dict[str, list[Path]]:
    children = sorted(path for path in folder.iterdir() if path.is_dir() and not path.name.startswith((".", "__")))
    return {child.name: files for child in children if (files := image_files(child))}


class ImageFolder(ImageData):
    """`train/CLASS/` with `test/CLASS/` or `val/CLASS/`; or, for evaluation only, `CLASS/` alone.

    Args:
        root: The folder. Classes are numbered in the order of their names.
        label: The class of every image, for a folder with no class folders.
        val_share: The share of the training images that is held out, unless there is both a val and a test folder.
        size: The side that images are resized to.
        channels: 3 for RGB, 1 for grey.
    """

    name = "folder"

    def __init__(
        self,
        root: Path | None = None,
        label: str | None = None,
        val_share: float = 0.1,
        size: int = 32,
        channels: Literal[1, 3] = 3,
    ) -> None:
        super().__init__()
        self.root, self.label, self.val_share, self.shape = root, label, val_share, (channels, size, size)

    def read(self) -> None:
        if not self.root:
            raise UserError("name the folder of images with --data.root")
        root = Path(self.root)
        require(root.is_dir(), f"{root}: no such folder")
        train, val, test = (None if self.label else Finder(root).get(name) for name in ("train", "val", "test"))
        val, test = (val, test) if test else (None, val)
        require(test or not train, f"{root} has a train folder, but no test or val folder")
        testing = {self.label: image_files(root)} if self.label else _classes(test or root)
        require(any(testing.values()), f"{root} has no images in class folders; for loose images, give their --label")
        training, validating = (_classes(folder) if folder else {} for folder in (train, val))
        self.class_names = list(training or testing)
        unseen = sorted((testing.keys() | validating.keys()) - set(self.class_names))
        require(not unseen, f"{root}: no training images of {', '.join(unseen[:5])}")
        self.train, self.val, self.test = (
            decode([Sample(path, self.class_names.index(c)) for c in part for path in part[c]], self.shape, root.name)
            for part in (training, validating, testing)
        )
        if not validating:
            held = held_out(self.train.labels, range(len(self.train)), self.val_share)
            self.train, self.val = self.train[~held], self.train[held]
