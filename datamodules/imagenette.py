"""Imagenette (fast.ai): ten easy classes of ImageNet."""

import shutil
from pathlib import Path

from torchvision import datasets

from datamodules.downloads import downloaded
from datamodules.finding import nearby
from datamodules.folder import ImageFolder
from robustlab.runtime.errors import UserError


def _fetch(folder: Path) -> None:
    shutil.rmtree(folder / "imagenette2-160", ignore_errors=True)  # torchvision would trust a half-unpacked one
    datasets.Imagenette(folder, size="160px", download=True)


class Imagenette(ImageFolder):
    """Imagenette. Its `val` folder is the test set, and validation images are held out of `train`.

    Args:
        root: The folder with `train` and `val`, or one above it. Without it, the 160-pixel set is downloaded.
        val_share: The share of the training images that is held out.
        size: The side that images are resized to.
        batch_size: The total over all devices.

    Example:
        >>> data = datamodules.Imagenette(size=128, batch_size=64)
    """

    name = "imagenette"

    def __init__(
        self, root: Path | str | None = None, val_share: float = 0.1, size: int = 160, batch_size: int = 128
    ) -> None:
        super().__init__(root, val_share=val_share, size=size, batch_size=batch_size)

    def read(self) -> None:
        root = Path(self.root) if self.root else downloaded(self.name, _fetch)
        if not (here := next((here for here in nearby(root, "Imagenette") if here.get("train")), None)):
            raise UserError(f"{root} is not Imagenette: it has no train folder")
        self.read_folders(here.folder)
