"""Image data sets as Lightning DataModules."""

from typing import TYPE_CHECKING

from robustlab.runtime.exports import lazily

__all__ = ["CIFAR10", "CIFAR100", "GTSRB", "DrawnSigns", "GTSRBWithLISA", "ImageData", "ImageFolder", "Imagenette"]

if TYPE_CHECKING:
    from datamodules.base import ImageData
    from datamodules.cifar import CIFAR10, CIFAR100
    from datamodules.drawn_signs import DrawnSigns
    from datamodules.folder import ImageFolder
    from datamodules.gtsrb import GTSRB
    from datamodules.imagenette import Imagenette
    from datamodules.lisa import GTSRBWithLISA
else:
    __getattr__ = lazily(
        __name__,
        {
            "ImageData": "base",
            "ImageFolder": "folder",
            "GTSRB": "gtsrb",
            "GTSRBWithLISA": "lisa",
            "CIFAR10": "cifar",
            "CIFAR100": "cifar",
            "Imagenette": "imagenette",
            "DrawnSigns": "drawn_signs",
        },
    )
