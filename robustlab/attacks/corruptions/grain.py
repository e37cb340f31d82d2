"""The three kinds of noise."""

from functools import lru_cache

import numpy as np
import torch
from scipy.special import pdtr
from torch import Tensor

from robustlab.attacks.core.noise import Noise
from robustlab.data.images import as_bytes

QUANTILES = 1 << 14


def gaussian(images: Tensor, noise: Noise, deviation: float) -> Tensor:
    """Add normal noise."""
    return images + deviation * noise.normal()


@lru_cache(maxsize=8)
def _shot_table(photons: float) -> Tensor:
    """For each of a pixel's 256 levels, equally likely levels that a Poisson count of its photons gives."""
    levels = np.arange(256)
    at_most = pdtr(np.floor((levels[:-1] + 0.5) * photons / 255), levels[:, None] * photons / 255)
    shares = np.diff((at_most * QUANTILES).round().astype(int), prepend=0, append=QUANTILES)
    return torch.from_numpy(np.tile(levels.astype(np.uint8), 256).repeat(shares.ravel()))


def shot(images: Tensor, noise: Noise, photons: float) -> Tensor:
    """Poisson noise, as from counting few photons."""
    places = noise.uniform().mul_(QUANTILES).int().add_(as_bytes(images), alpha=QUANTILES)
    return _shot_table(photons).to(images.device).index_select(0, places.flatten()).view(images.shape)


def impulse(images: Tensor, noise: Noise, share: float) -> Tensor:
    """Set random values to 0 or 1."""
    chance = noise.uniform()
    return images.where(chance >= share, (chance < share / 2).float())
