"""Random numbers that belong to an image, whatever batch, order or device it comes in."""

import zlib
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from robustlab.images import as_bytes


class Noise:
    """One generator per image, seeded by the image's content, by `seed` and by its entry in `streams`.

    With no seed, `uniform` and `normal` use torch's global generator instead, as training wants.
    """

    def __init__(self, images: Tensor, *seed: int, streams: Tensor | None = None) -> None:
        self.images, self.generators = images, []
        if seed:
            pixels = as_bytes(images).contiguous().cpu().numpy()
            keys = zip(map(zlib.crc32, pixels), [0] * len(images) if streams is None else streams.tolist(), strict=True)
            self.generators = [np.random.default_rng([*seed, *key]) for key in keys]

    def draw(self, sample: Callable[[np.random.Generator], np.ndarray]) -> Tensor:
        drawn = np.stack([sample(generator) for generator in self.generators]).astype(np.float32, copy=False)
        return torch.from_numpy(drawn).to(self.images.device)

    def uniform(self, *shape: int) -> Tensor:
        """In [0, 1), with `shape` for each image; the image's own shape by default."""
        shape = shape or self.images.shape[1:]
        if not self.generators:
            return torch.rand(len(self.images), *shape, device=self.images.device)
        return self.draw(lambda random: random.random(shape, np.float32))

    def normal(self, *shape: int) -> Tensor:
        shape = shape or self.images.shape[1:]
        if not self.generators:
            return torch.randn(len(self.images), *shape, device=self.images.device)
        return self.draw(lambda random: random.standard_normal(shape, np.float32))
