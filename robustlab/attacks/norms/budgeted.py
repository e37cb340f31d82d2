"""The search on a pipeline so slow that each image may pass through it only a few times."""

from torch import Tensor

from robustlab.attacks.core.ascent import ascend
from robustlab.attacks.core.losses import margin
from robustlab.attacks.core.spaces import Norm, ball
from robustlab.attacks.core.steps import CosineSteps
from robustlab.attacks.core.victim import Victim
from robustlab.attacks.norms.square import search_squares


def budgeted(
    victim: Victim, images: Tensor, labels: Tensor, seed: int, *, eps: float, norm: Norm, calls: int
) -> Tensor:
    """Spend three quarters of `calls` on gradient steps, and the rest on small squares from where those ended."""
    space, queries = ball(images, eps, norm), calls // 4
    found = ascend(victim, space, labels, images, CosineSteps(max(calls - queries - 2, 1), eps), margin)
    if len(index := found.standing(stops=True)):
        late = range(200, 200 + queries)
        found.merge(index, search_squares(victim, space.take(index), labels[index], seed, late, found.points[index]))
    return found.points
