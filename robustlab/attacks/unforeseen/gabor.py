"""Adversarial Gabor noise (Kang et al., 2019)."""

import numpy as np
import torch
from torch import Tensor

from robustlab.attacks.core.ascent import ascend
from robustlab.attacks.core.noise import Noise
from robustlab.attacks.core.spaces import Space, eight_bit
from robustlab.attacks.core.steps import Steps
from robustlab.attacks.core.victim import Victim

RADIUS = 11


def _kernel(random: np.random.Generator) -> np.ndarray:
    orientations, sigma, frequency = random.integers(1, 11), random.uniform(0.1, 0.4), random.uniform(3, 5.75)
    angles = np.pi * (random.random() + np.arange(orientations) / orientations)[:, None, None]
    rows, columns = np.mgrid[-RADIUS : RADIUS + 1, -RADIUS : RADIUS + 1] / (2 * RADIUS)
    waves = np.cos(2 * np.pi * frequency * (columns * np.cos(angles) + rows * np.sin(angles))).sum(0)
    return waves * np.exp(-(rows**2 + columns**2) / (2 * (sigma + 1e-3) ** 2))


class _Gabor(Space):
    """The variables are the map that the kernel is spread over. As in the authors' code, its first entries are freed
    of their values by the first step and then stay zero."""

    def __init__(self, images: Tensor, eps: float, noise: Noise, start: Tensor) -> None:
        self.images, self.eps, self.free = images, eps, start == 0
        self.size = [-(-max(extent + RADIUS, 2 * RADIUS + 1) // 16) * 16 for extent in images.shape[2:]]
        self.spectrum = torch.fft.rfft2(noise.draw(_kernel)[:, None], self.size)

    def project(self, variables: Tensor) -> Tensor:
        return variables.clamp(-1, 1) * self.free

    def render(self, variables: Tensor) -> Tensor:
        (height, width), axes = variables.shape[2:], (1, 2, 3)
        field = torch.fft.irfft2(torch.fft.rfft2(variables, self.size) * self.spectrum, self.size)
        field = field[..., RADIUS : RADIUS + height, RADIUS : RADIUS + width]
        field = field - field.detach().mean(axes, keepdim=True)
        spread = field.detach().abs()
        field = field / (0.001 + spread / spread.amax(axes, keepdim=True).clamp_min(1e-12))
        low, high = field.detach().amin(axes, keepdim=True), field.detach().amax(axes, keepdim=True)
        return eight_bit(self.images + self.eps * (field - low) / (high - low).clamp_min(1e-12))


def gabor(victim: Victim, images: Tensor, labels: Tensor, seed: int, *, eps: float, steps: int = 200) -> Tensor:
    """Add Gabor noise of up to `eps`, and optimise where its waves lie."""
    noise, shape = Noise(images, seed), (1, *images.shape[2:])
    start = (2 * noise.uniform(*shape) - 1) * (noise.uniform(*shape) < 1 / 14)
    space = _Gabor(images, eps, noise, start)
    return space.render(ascend(victim, space, labels, start, Steps(steps, (0.001 / steps) ** 0.5)).points)
