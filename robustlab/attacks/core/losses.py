"""What attacks climb. Each loss maps (scores, labels, target) to one value per image."""

from collections.abc import Callable

import torch
from torch import Tensor

Loss = Callable[[Tensor, Tensor, Tensor | None], Tensor]


def score_of(scores: Tensor, classes: Tensor) -> Tensor:
    """Each image's score for its entry in `classes`."""
    return scores.gather(1, classes[:, None])[:, 0]


def without(scores: Tensor, labels: Tensor) -> Tensor:
    """The scores with each label's set to minus infinity."""
    return scores.scatter(1, labels[:, None], -torch.inf)


def likeliest_wrong(scores: Tensor, labels: Tensor, count: int) -> Tensor:
    """Each image's `count` highest-scoring wrong classes, the highest first."""
    return without(scores, labels).topk(min(count, scores.shape[1] - 1)).indices


def log_odds(scores: Tensor, labels: Tensor, target: Tensor | None = None) -> Tensor:
    """Cross-entropy as the log-odds of an error: the same gradient direction, but it never rounds to zero."""
    return without(scores, labels).logsumexp(1) - score_of(scores, labels)


def margin(scores: Tensor, labels: Tensor, target: Tensor | None = None) -> Tensor:
    """The lead of class `target`, or else of the best wrong class, over the label."""
    rival = without(scores, labels).amax(1) if target is None else score_of(scores, target)
    return rival - score_of(scores, labels)


def dlr(scores: Tensor, labels: Tensor, target: Tensor | None = None) -> Tensor:
    """The scale-free margin of Croce and Hein (2020). With too few classes for its divisor, the plain margin."""
    needed = 3 if target is None else 4
    if scores.shape[1] < needed:
        return margin(scores, labels, target)
    top = scores.topk(needed).values
    return margin(scores, labels, target) / (top[:, 0] - top[:, 2:].mean(1) + 1e-12)


def divergence(scores: Tensor, labels: Tensor, target: Tensor | None = None) -> Tensor:
    """KL divergence from the distribution whose logits are `target`."""
    assert target is not None
    return (target.softmax(1) * (target.log_softmax(1) - scores.log_softmax(1))).sum(1)


LOSSES: dict[str, Loss] = {"ce": log_odds, "margin": margin, "dlr": dlr}
