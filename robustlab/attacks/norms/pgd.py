"""FGSM (Goodfellow et al., 2015), I-FGSM (Kurakin et al., 2017) and PGD (Madry et al., 2018)."""

from typing import Literal

from torch import Tensor

from robustlab.attacks.core.ascent import ascend, last_point
from robustlab.attacks.core.losses import LOSSES
from robustlab.attacks.core.noise import Noise
from robustlab.attacks.core.search import Found
from robustlab.attacks.core.spaces import Norm, ball
from robustlab.attacks.core.steps import Steps
from robustlab.attacks.core.victim import Victim


def fgsm(victim: Victim, images: Tensor, labels: Tensor, seed: int, *, eps: float, norm: Norm = "linf") -> Tensor:
    """One step of size `eps` along the gradient."""
    return last_point(victim, ball(images, eps, norm), labels, images, Steps(1, eps))


def ifgsm(
    victim: Victim,
    images: Tensor,
    labels: Tensor,
    seed: int,
    *,
    eps: float,
    norm: Norm = "linf",
    steps: int = 10,
    step: float | None = None,
) -> Tensor:
    """PGD from the image itself, with no random start."""
    return pgd(victim, images, labels, seed, eps=eps, norm=norm, steps=steps, step=step, random_start=False)


def pgd(
    victim: Victim,
    images: Tensor,
    labels: Tensor,
    seed: int,
    *,
    eps: float,
    norm: Norm = "linf",
    steps: int = 40,
    step: float | None = None,
    restarts: int = 1,
    random_start: bool = True,
    loss: Literal["ce", "margin", "dlr"] = "ce",
) -> Tensor:
    """`step` defaults to eps / 8, or to more when so few steps would not cross the ball."""
    rule = Steps(steps, eps * max(1 / 8, 2.5 / steps) if step is None else step)
    best = Found.nothing(images)
    for restart in range(restarts):
        if not len(index := best.standing(victim.stops)):
            break
        space = ball(images[index], eps, norm)
        start = space.random(Noise(space.images, seed, restart)) if random_start or restart else space.images
        best.merge(index, ascend(victim, space, labels[index], start, rule, LOSSES[loss], cycles=steps > 20))
    return best.points
