"""The targeted Fast Adaptive Boundary attack (Croce and Hein, 2020), with its authors' constants."""

import torch
from torch import Tensor

from robustlab.attacks.core.losses import margin
from robustlab.attacks.core.search import Found, Pool
from robustlab.attacks.core.spaces import DenseNorm, column, room_towards, size_of
from robustlab.attacks.core.victim import Reading, Victim

OVERSHOOT, BIAS, RETREAT = 1.05, 0.1, 0.9
"""The paper's eta, alpha_max and beta."""


def move_to_plane(points: Tensor, normal: Tensor, gap: Tensor, norm: DenseNorm) -> Tensor:
    """The shortest move within [0, 1] that raises the dot product with `normal` by `gap`, or comes nearest to that.

    All pixels move together until each meets its bound. The gain is concave in the distance moved, so Newton's method
    approaches the answer from below and reaches it in a few rounds.
    """
    normal, gap = normal * column(gap.sign(), normal), column(gap.abs(), normal)
    room, weight = room_towards(points, normal), normal.abs()
    speed = weight.sign() if norm == "linf" else weight
    distance, axes = torch.zeros_like(gap), (1, 2, 3)
    for _ in range(12):
        moved = distance * speed
        short = gap - (weight * moved.minimum(room)).sum(axes, keepdim=True)
        slope = (weight * speed * (moved < room)).sum(axes, keepdim=True)
        distance = distance + (short / slope).where(slope > 0, 0)
        if ((short <= 1e-5 * gap) | (slope == 0)).all():
            break
    return normal.sign() * (distance * speed).minimum(room)


def _towards(
    victim: Victim, images: Tensor, labels: Tensor, target: Tensor, eps: float, norm: DenseNorm, steps: int
) -> Found:
    pool, points = Pool(images), images
    for _ in range(steps):
        lead = victim.read(points := points.detach().requires_grad_(), labels, margin, target).loss
        normal, points, lead = victim.gradient(lead, points), points.detach(), lead.detach()
        # The boundary is taken to be a plane. Head for it from here, and a little from the image itself.
        from_here = move_to_plane(points, normal, -lead, norm)
        from_image = move_to_plane(images, normal, (normal * (points - images)).sum((1, 2, 3)) - lead, norm)
        near, far = (size_of(move, norm).clamp_min(1e-8) for move in (from_here, from_image))
        share = column((near / (near + far)).clamp_max(BIAS), points)
        points = (points + OVERSHOOT * from_here).lerp(images + OVERSHOOT * from_image, share).clamp(0, 1).nan_to_num()
        with torch.no_grad():
            reading = victim.read(points, labels, margin)
        counts = reading.wrong & (size_of(points - images, norm) <= eps)
        valid = Reading(reading.loss.where(counts, -torch.inf), counts, counts & reading.beaten, reading.lead)
        pool.offer(points, valid, victim.stops)
        points = images.lerp(points, RETREAT).where(column(reading.wrong, points), points)
        if victim.stops and (keep := pool.shrink()) is not None:
            if not len(keep):
                break
            images, labels, target, points = images[keep], labels[keep], target[keep], points[keep]
    return pool.result()


def fab(
    victim: Victim,
    images: Tensor,
    labels: Tensor,
    seed: int,
    *,
    eps: float,
    norm: DenseNorm = "linf",
    steps: int = 100,
    targets: int = 9,
) -> Tensor:
    """Walk along the boundary with each of the likeliest wrong classes in turn, looking for a point within `eps`.

    An image for which none is found comes back unchanged.
    """
    with torch.no_grad():
        rivals = victim.rivals(victim(images)[0], labels, max(targets, 1))
    best = Found.nothing(images)
    for target in rivals.T:
        if not len(index := best.standing(victim.stops)):
            break
        best.merge(index, _towards(victim, images[index], labels[index], target[index], eps, norm, steps))
    return best.points
