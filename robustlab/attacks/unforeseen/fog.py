"""Adversarial fog (Kang et al., 2019)."""

from torch import Tensor

from robustlab.attacks.core.ascent import ascend
from robustlab.attacks.core.noise import Noise
from robustlab.attacks.core.spaces import Space, eight_bit
from robustlab.attacks.core.steps import Steps
from robustlab.attacks.core.victim import Victim
from robustlab.attacks.unforeseen.fractal import fractal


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
        return eight_bit((self.images + self.eps * maps[..., top : top + height, left : left + width]) / self.divisor)


def fog(victim: Victim, images: Tensor, labels: Tensor, seed: int, *, eps: float, steps: int = 200) -> Tensor:
    space, side = _Fog(images, eps), 2 ** max(images.shape[2:]).bit_length()
    start = Noise(images, seed).uniform(side**2 - 1)
    return space.render(ascend(victim, space, labels, start, Steps(steps, (0.001 / steps) ** 0.5)).points)
