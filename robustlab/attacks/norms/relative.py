"""L-inf PGD whose eps follows each image's contrast, so that a faint image is not drowned."""

from torch import Tensor

from robustlab.attacks.core.ascent import last_point
from robustlab.attacks.core.noise import Noise
from robustlab.attacks.core.spaces import LinfBall
from robustlab.attacks.core.steps import Steps
from robustlab.attacks.core.victim import Victim
from robustlab.models.contrast import contrast_of


class _OwnBall(LinfBall):
    """A step of size 1 moves each image by its own eps."""

    def direction(self, gradient: Tensor) -> Tensor:
        return gradient.sign() * self.eps


def relative_pgd(victim: Victim, images: Tensor, labels: Tensor, seed: int, *, eps: float, steps: int = 10) -> Tensor:
    """`eps` is a multiple of the image's contrast: the RMS of its fine detail. It is meant for training."""
    space = _OwnBall(images, eps * contrast_of(images))
    return last_point(victim, space, labels, space.random(Noise(images, seed)), Steps(steps, min(2.5 / steps, 1.25)))
