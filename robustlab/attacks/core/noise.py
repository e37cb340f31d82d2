"""Random numbers that belong to an image, whatever batch, order or device it comes in."""

import math
import zlib
from collections.abc import Callable
from functools import cached_property, lru_cache

import numpy as np
import torch
from torch import Tensor

from robustlab.data.images import as_bytes

PLACES = 1_048_573
"""A prime: the places in a tape where a draw may start."""


@lru_cache(maxsize=16)
def _tape(sample: Callable[..., Tensor], length: int, device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        return sample(PLACES + length, generator=torch.Generator().manual_seed(0)).to(device)


class Noise:
    """Seeded by each image's content, by `seed`, and by the image's entry in `streams`.

    `uniform` and `normal` read a fixed tape of random numbers from a place that those choose: one gather on the
    device. With no seed they use torch's global generator instead, as training wants.
    """

    def __init__(self, images: Tensor, *seed: int, streams: Tensor | None = None) -> None:
        self.images, self.seed, self._streams, self._draws = images, seed, streams, 0

    @cached_property
    def _keys(self) -> Tensor:
        pixels = as_bytes(self.images).flatten(1).double()
        weights = (self._windows(torch.rand, pixels.shape[1])[0].double() * 2**20).round()
        keys = (pixels @ weights).long()  # whole numbers, so the sum is exact
        return keys if self._streams is None else keys + 648_391 * self._streams

    @cached_property
    def generators(self) -> list[np.random.Generator]:
        """One for each image, for other distributions."""
        return [np.random.default_rng([*self.seed, key]) for key in self._keys.tolist()]

    def draw(self, sample: Callable[[np.random.Generator], np.ndarray]) -> Tensor:
        """What `sample` makes from each image's own generator, as one batch."""
        drawn = np.stack([sample(generator) for generator in self.generators]).astype(np.float32, copy=False)
        return torch.from_numpy(drawn).to(self.images.device)

    def uniform(self, *shape: int) -> Tensor:
        """In [0, 1), with `shape` for each image; the image's own shape by default."""
        return self._read(torch.rand, shape or self.images.shape[1:])

    def normal(self, *shape: int) -> Tensor:
        """Standard normal, with `shape` for each image; the image's own shape by default."""
        return self._read(torch.randn, shape or self.images.shape[1:])

    def _windows(self, sample: Callable[..., Tensor], length: int) -> Tensor:
        return _tape(sample, max(1 << 14, 1 << length.bit_length()), self.images.device).unfold(0, length, 1)

    def _read(self, sample: Callable[..., Tensor], shape: tuple[int, ...]) -> Tensor:
        if not self.seed:
            return sample(len(self.images), *shape, device=self.images.device)
        self._draws += 1
        places = (self._keys + zlib.crc32(repr((self.seed, self._draws)).encode())) % PLACES
        return self._windows(sample, math.prod(shape))[places].view(-1, *shape)
