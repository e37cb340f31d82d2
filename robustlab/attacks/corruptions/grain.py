"""The three kinds of noise."""

from torch import Tensor

from robustlab.attacks.corruptions.each import each
from robustlab.attacks.noise import Noise


def gaussian(images: Tensor, noise: Noise, deviation: float) -> Tensor:
    return images + deviation * noise.normal()


def shot(images: Tensor, noise: Noise, photons: float) -> Tensor:
    return each(images, noise, lambda image, random: random.poisson(image * photons) / photons)


def impulse(images: Tensor, noise: Noise, share: float) -> Tensor:
    chance = noise.uniform()
    return images.where(chance >= share, (chance < share / 2).float())
