"""How a published model wants its pictures resized and cropped."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from robustlab.data.images import as_bytes
from robustlab.data.split import Split
from robustlab.data.spool import Spool


@dataclass(frozen=True)
class Preprocessing:
    """A library's own steps up to, but not including, normalisation. An attack's eps is in pixels of their result.

    It can be given to a torchvision data set as its `transform`.

    Attributes:
        description: The steps in words. It is recorded with results, and keys the cache of decoded images.
        steps: From an RGB picture to a tensor of channels x height x width: uint8, or floats in [0, 1].
    """

    description: str
    steps: Callable[[Image.Image], Tensor]

    def __call__(self, picture: Image.Image) -> Tensor:
        """The picture as the model takes it, in uint8."""
        return as_bytes(self.steps(picture.convert("RGB")))

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one result."""
        return tuple(self(Image.new("RGB", (64, 48))).shape)

    def of_pixels(self, image: np.ndarray) -> np.ndarray:
        """The same for an array of height x width x RGB."""
        return self(Image.fromarray(image)).numpy()

    def of_split(self, split: Split) -> Split:
        """The same for images that are in memory already."""

        def converted(number: int) -> Split:
            pixels = as_bytes(split.images[number]).expand(3, -1, -1).permute(1, 2, 0).numpy()
            return Split(torch.from_numpy(self.of_pixels(pixels))[None], split.labels[number : number + 1])

        return Spool(map(converted, range(len(split)))).split() if len(split) else split
