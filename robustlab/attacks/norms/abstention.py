"""An attack on a pipeline whose parts abstain: first make them do so, and then attack what is left.

Where abstention has not begun it has no gradient, so an ordinary search never heads for it.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from robustlab.attacks.core.ascent import ascend, last_point
from robustlab.attacks.core.losses import margin
from robustlab.attacks.core.search import Found
from robustlab.attacks.core.spaces import Norm, ball
from robustlab.attacks.core.steps import CosineSteps
from robustlab.attacks.core.victim import Victim

NEAR = -1.0
"""An image is attacked if a short search brings its abstention above this, since a longer one may reach 0."""
PULLS = 0, 5, 20
"""How strongly each search is held towards abstention, in class scores."""


def through_abstention(
    victims: Sequence[Victim],
    abstention: Callable[[Tensor], Tensor],
    images: Tensor,
    labels: Tensor,
    *,
    norm: Norm,
    eps: float,
) -> Tensor:
    """`abstention` gives each image a value that is 0 where some part begins to abstain, and 1 where all wholly do."""

    def lure(points: Tensor) -> Tensor:
        return torch.stack([torch.zeros_like(value := abstention(points)), value], 1)

    def pulled(victim: Victim, pull: float, points: Tensor) -> tuple[Tensor, Tensor]:
        """The scores, with the pull as a last column."""
        scores, logits = victim.scores(points)
        return torch.cat([scores, pull * abstention(points).clamp_max(1)[:, None]], 1), logits

    def loss(scores: Tensor, classes: Tensor, target: Tensor | None) -> Tensor:
        return margin(scores[:, :-1], classes, target) + scores[:, -1]

    space, best = ball(images, eps, norm), Found.nothing(images)
    flat = last_point(Victim.of(lure), space, torch.zeros_like(labels), images, CosineSteps(30, eps / 4), margin)
    within_reach = abstention(flat) > NEAR
    for victim, pull in [*((victims[0], pull) for pull in PULLS), (victims[-1], PULLS[1])]:
        if len(index := (within_reach & ~best.beaten).nonzero()[:, 0]):
            way, rule = replace(victim, scores=partial(pulled, victim, pull)), CosineSteps(50, eps / 2)
            best.merge(index, ascend(way, space.take(index), labels[index], flat[index], rule, loss))
    return best.points
