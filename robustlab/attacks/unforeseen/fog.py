"""Adversarial fog (Kang et al., 2019)."""

from torch import Tensor

from robustlab.attacks.core.ascent import ascend
from robustlab.attacks.core.noise import Noise
from robustlab.attacks.core.spaces import Space, eight_bit
from robustlab.attacks.core.steps import Steps
from robustlab.attacks.core.victim import Victim
from robustlab.attacks.unforeseen.fractal import fractal

SPAN = 3.3
"""The authors scale the fractal to [0, 1] by its range over a batch of 800 maps. This is that range, as a constant,
so that an image's fog does not depend on its batch. Scaling each map by its own range has 2.4 times the contrast."""


class _Fog(Space):
    """The variables are the fractal's random numbers."""

    def __init__(self, images: Tensor, eps: float) -> None:
        self.images, self.eps = images, eps
        self.divisor = (images.amax((2, 3), keepdim=True) + eps).clamp_min(1e-12)

    def project(self, variables: Tensor) -> Tensor:
        return variables.clamp(0, 1)

    def render(self, variables: Tensor) -> Tensor:
        maps, (height, width) = fractal(variables, 2), self.images.shape[2:]
        top, left = (maps.shape[2] - height) // 2, (maps.shape[3] - width) // 2
        thickness = (0.5 + maps[..., top : top + height, left : left + width] / SPAN).clamp(0, 1)
        return eight_bit((self.images + self.eps * thickness) / self.divisor)


def fog(victim: Victim, images: Tensor, labels: Tensor, seed: int, *, eps: float, steps: int = 200) -> Tensor:
    """Lay fog of strength `eps` over the image, and optimise where it is thick."""
    space, side = _Fog(images, eps), 2 ** max(images.shape[2:]).bit_length()
    start = Noise(images, seed).uniform(side**2 - 1)
    return space.render(ascend(victim, space, labels, start, Steps(steps, (0.001 / steps) ** 0.5)).points)
