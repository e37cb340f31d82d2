"""Whether a search may follow a model's bf16 copy, and how far it may then be misled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from robustlab.attacks.core.losses import log_odds
from robustlab.attacks.core.spaces import Norm, size_of
from robustlab.attacks.core.victim import Scores, Victim
from robustlab.runtime.errors import FOREIGN_FAULTS

AGREEMENT = 0.95
"""The least cosine between the copy's gradient and the model's, on every image that is tried."""
REACH = 10
"""An attack's eps must be able to move the scores by this many times the copy's error."""
NEAR = 0.05
"""A lead is a near miss below this share of the logits' deviation, plus the copy's error."""
DUALS: dict[Norm, Norm] = {"linf": "l1", "l2": "l2", "l1": "linf"}


@dataclass(frozen=True)
class Reduction:
    """The ways into a model through its bf16 copy.

    Attributes:
        error: How far a lead may be from the exact one: twice the most that was seen.
        near: As in `Victim`.
        gradient: The model's own, on the images that were tried.
    """

    ways: Sequence[Scores]
    error: float
    near: float
    gradient: Tensor

    def suits(self, ball: tuple[Norm, float] | None) -> bool:
        """Whether the copy is fine enough to show what an attack within that norm and eps does."""
        return not ball or ball[1] * float(size_of(self.gradient, DUALS[ball[0]]).median()) > REACH * self.error

    def of(self, victim: Victim, way: int) -> Victim:
        """`victim`, which takes the same `way` in fp32, through the copy."""
        return replace(victim, scores=self.ways[way], exact=victim.scores, error=self.error, near=self.near)


def reduction(exact: Scores, ways: Sequence[Scores], images: Tensor) -> Reduction | None:
    """Compares the first of the copy's `ways` with the `exact` one on `images`. None if their gradients disagree."""
    scores = exact(images := images.detach().requires_grad_())[0]
    answers = scores.argmax(1)
    gradient = Victim(exact).gradient(log_odds(scores, answers), images)
    try:
        rough = ways[0](images)[0].float()
        slope = Victim(ways[0]).gradient(log_odds(rough, answers), images)
    except FOREIGN_FAULTS:
        return None
    cosines = F.cosine_similarity(gradient.flatten(1).double(), slope.flatten(1).double(), eps=1e-300)
    with torch.no_grad():
        shift = (rough - scores).gather(1, scores.topk(min(scores.shape[1], 10)).indices)
        error = 2 * float((shift.amax(1) - shift.amin(1)).max())
        near = NEAR * float(scores.std(1).mean()) + error
    return Reduction(ways, error, near, gradient) if cosines.min() >= AGREEMENT and near < torch.inf else None
