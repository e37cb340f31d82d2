"""Snow, frost, fog and brightness."""

import cv2
import numpy as np
from torch import Tensor

from robustlab.attacks.core.noise import Noise
from robustlab.attacks.corruptions.blur import magnify, smear
from robustlab.attacks.corruptions.each import each
from robustlab.attacks.unforeseen.fractal import fractal
from robustlab.attacks.unforeseen.snow import whiten


def _cloud(images: Tensor, noise: Noise, decay: float) -> Tensor:
    height, width = images.shape[2:]
    side = 2 ** (max(height, width) - 1).bit_length()
    maps = fractal(noise.uniform(side**2 - 1), decay)
    maps = maps - maps.amin((2, 3), keepdim=True)  # each map fills [0, 1], as in the corruptions' reference
    return (maps / maps.amax((2, 3), keepdim=True).clamp_min(1e-12))[..., :height, :width]


def snow(
    images: Tensor,
    noise: Noise,
    mean: float,
    deviation: float,
    size: float,
    threshold: float,
    radius: int,
    sigma: float,
    kept: float,
) -> Tensor:
    """Streaks of falling flakes over a paler image."""
    flakes = magnify(mean + deviation * noise.normal(1, *images.shape[2:]), size)
    flakes = (flakes * (flakes >= threshold)).clamp(0, 1)
    flakes = each(flakes, noise, lambda layer, random: smear(layer, radius, sigma, random.uniform(-135, -45)))
    return whiten(images, 1 - kept, (0.299, 0.587, 0.114)) + flakes + flakes.flip(2, 3)


def frost(images: Tensor, noise: Noise, kept: float, added: float) -> Tensor:
    """The published sets blend in photographs of frost. This draws its own: needles of ice over an uneven haze."""
    channels, height, width = images.shape[1:]

    def needles(random: np.random.Generator) -> np.ndarray:
        count, layer = height * width // 24, np.zeros((height, width), np.uint8)
        roots = random.random((count, 2)) * (width, height)
        tips = roots + random.normal(0, max(height, width) ** 0.5 / 2, (count, 2))
        cv2.polylines(layer, list(np.stack([roots, tips], 1).astype(np.int32)), False, (255,), 1, cv2.LINE_AA)
        return layer[None] / 255

    ice = 0.3 + 0.45 * _cloud(images, noise, 1.6) + 0.25 * noise.draw(needles)
    tint = images.new_tensor([0.88, 0.95, 1] if channels == 3 else [0.95]).view(-1, 1, 1)
    return kept * images + added * ice * tint


def fog(images: Tensor, noise: Noise, thickness: float, decay: float) -> Tensor:
    """Add a fractal cloud, and scale back to the image's brightness."""
    brightest = images.amax((1, 2, 3), keepdim=True)
    return (images + thickness * _cloud(images, noise, decay**2)) * brightest / (brightest + thickness)


def brightness(images: Tensor, noise: Noise, added: float) -> Tensor:
    """Raise HSV's value, which scales a pixel's channels alike. Black turns grey."""
    value = images.amax(1, keepdim=True)
    return (images / value).where(value > 0, 1) * (value + added).clamp(0, 1)
