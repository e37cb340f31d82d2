"""`strong` for a model that is random: expectation over its randomness (Athalye et al., 2018).

No single pass says whether an image is broken. Each search therefore runs to its end on averaged gradients, and
candidates are compared by how often the model errs on them in new passes.
"""

from dataclasses import replace

import torch
from torch import Tensor

from robustlab.attacks.core.ascent import last_point
from robustlab.attacks.core.losses import Loss, log_odds, margin
from robustlab.attacks.core.spaces import Ball
from robustlab.attacks.core.steps import MomentumSteps
from robustlab.attacks.core.victim import Victim

TARGETS, JUDGING_DRAWS = 9, 32


def over_randomness(victim: Victim, space: Ball, labels: Tensor) -> Tensor:
    """Short searches rank the wrong classes, and long ones go to the two nearest and then to the error rate itself."""
    best, rates = space.images.clone(), torch.full_like(labels, -1, dtype=torch.float32)

    def search(start: Tensor, steps: int, size: float, draws: int, loss: Loss, target: Tensor | None = None) -> Tensor:
        """Returns the new points, for all images. Those on which the model always errs already are skipped."""
        points = start.clone()
        if len(index := (rates < 1).nonzero()[:, 0]):
            averaged, rule = replace(victim, draws=draws), MomentumSteps(steps, size * space.eps)
            chosen = None if target is None else target[index]
            points[index] = last_point(averaged, space.take(index), labels[index], start[index], rule, loss, chosen)
        return points

    def offer(points: Tensor) -> None:
        if len(index := (rates < 1).nonzero()[:, 0]):
            rate = victim.error_rate(points[index], labels[index], JUDGING_DRAWS)
            better = index[rate > rates[index]]
            best[better], rates[index] = points[better], rate.maximum(rates[index])

    @torch.no_grad()
    def mean_scores(points: Tensor) -> Tensor:
        return torch.stack([replace(victim, draws=1)(points)[0] for _ in range(8)]).mean(0)

    offer(search(space.images, 20, 0.5, 4, log_odds))
    if (rates >= 1).all():
        return best
    targets = victim.rivals(mean_scores(space.images), labels, TARGETS)
    scouts = [search(space.images, 8, 1, 3, margin, target) for target in targets.T]
    margins = [
        victim.value(margin, mean_scores(points), labels, target)
        for points, target in zip(scouts, targets.T, strict=True)
    ]
    everyone = torch.arange(len(labels), device=labels.device)
    for nearest, steps in zip(torch.stack(margins).argsort(0, descending=True), (60, 30), strict=False):
        start = torch.stack(scouts)[nearest, everyone]
        offer(search(start, steps, 0.5, victim.draws // 2, margin, targets[everyone, nearest]))
    offer(search(best, 30, 0.2, victim.draws, margin if victim.targeted else _soft_error))
    return best


def _soft_error(scores: Tensor, labels: Tensor, target: Tensor | None = None) -> Tensor:
    """Levels off in a pass that is clearly lost, so that the gradient comes from the passes that are still right."""
    lead = margin(scores, labels) / scores.detach().std(1).clamp_min(1e-12)
    return torch.nn.functional.logsigmoid(4 * lead)
