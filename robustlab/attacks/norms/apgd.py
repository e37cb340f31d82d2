"""Auto-PGD (Croce and Hein, 2020)."""

from typing import Literal

import torch
from torch import Tensor

from robustlab.attacks.core.ascent import ascend
from robustlab.attacks.core.losses import LOSSES
from robustlab.attacks.core.noise import Noise
from robustlab.attacks.core.search import Found
from robustlab.attacks.core.spaces import Norm, ball
from robustlab.attacks.core.steps import AutoSteps
from robustlab.attacks.core.victim import Victim


def apgd(
    victim: Victim,
    images: Tensor,
    labels: Tensor,
    seed: int,
    *,
    eps: float,
    norm: Norm = "linf",
    steps: int = 100,
    restarts: int = 1,
    targets: int = 0,
    loss: Literal["ce", "margin", "dlr"] | None = None,
) -> Tensor:
    """With `targets`, each restart aims at that many of the likeliest wrong classes in turn, by default with DLR."""
    rivals: list[Tensor | None] = [None]
    if targets:
        with torch.no_grad():
            rivals = list(victim.rivals(victim(images)[0], labels, targets).T)
    climbed = LOSSES[loss or ("dlr" if targets else "ce")]
    best = Found.nothing(images)
    for run, target in enumerate(rivals * restarts):
        if not len(index := best.standing(victim.stops)):
            break
        space, rule = ball(images[index], eps, norm), AutoSteps(steps, 2 * eps)
        start = space.random(Noise(space.images, seed, targets, run), surface=True)
        found = ascend(victim, space, labels[index], start, rule, climbed, None if target is None else target[index])
        best.merge(index, found)
    return best.points
