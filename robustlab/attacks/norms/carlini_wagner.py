"""The attack of Carlini and Wagner (2017)."""

import torch
from torch import Tensor

from robustlab.attacks.core.losses import margin
from robustlab.attacks.core.spaces import DenseNorm, L2Ball, column, length
from robustlab.attacks.core.victim import Victim
from robustlab.attacks.norms.pgd import pgd
from robustlab.runtime.errors import UserError


def cw(
    victim: Victim,
    images: Tensor,
    labels: Tensor,
    seed: int,
    *,
    eps: float | None = None,
    norm: DenseNorm = "l2",
    steps: int = 100,
    searches: int = 5,
    c: float = 1.0,
    confidence: float = 0.0,
    rate: float = 0.01,
) -> Tensor:
    """In L2, the nearest misclassified image, pulled back to within `eps` if that is given.

    The constant `c` is bisected `searches` times for each image. In L-inf this is PGD on the same margin loss, as the
    name is commonly used.
    """
    if norm == "linf":
        if eps is None:
            raise UserError("cw needs eps when its norm is linf")
        return pgd(victim, images, labels, seed, eps=eps, steps=steps, loss="margin")
    best, distance = images.clone(), torch.full_like(labels, torch.inf, dtype=torch.float32)
    low, high, weight = torch.zeros_like(distance), distance.clone(), torch.full_like(distance, c)
    for _ in range(searches):
        free = ((2 * images - 1) * (1 - 1e-6)).atanh().requires_grad_()
        optimiser = torch.optim.Adam([free], rate)
        fooled = torch.zeros_like(labels, dtype=torch.bool)
        for _ in range(steps):
            attacked = (free.tanh() + 1) / 2
            reading = victim.read(attacked, labels, margin)
            squared = (attacked - images).square().sum((1, 2, 3))
            free.grad = victim.gradient(squared - weight * reading.loss.clamp_max(confidence + 1e-2), free)
            optimiser.step()
            success = reading.beaten & (reading.loss >= confidence) if confidence else reading.beaten
            nearer = success & (squared < distance)
            best = attacked.detach().where(column(nearer | distance.isinf(), best), best)
            distance, fooled = squared.detach().where(nearer, distance), fooled | success
        low, high = low.where(fooled, weight), weight.where(fooled, high)
        weight = torch.where(high.isinf(), weight * 10, (low + high) / 2)
    if eps is None:
        return best
    return best.where(length(best - images) <= eps, L2Ball(images, eps).project(best))
