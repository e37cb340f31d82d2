"""`strong`: AutoAttack's verdict at a small part of its cost, by spending steps only where they can change it.

A few steps towards each likely wrong class show how much of the label's lead over that class an attack leaves. Longer
searches go only to the pairs of image and class with little lead left. A short gradient-free search checks each image's
gradients: where it keeps up with them, they are not trusted, and the image gets wider nets and more queries.
Every decision is made per image, so a verdict does not depend on the rest of the batch.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from robustlab.attacks.core.ascent import ascend
from robustlab.attacks.core.losses import likeliest_wrong, log_odds, margin, score_of
from robustlab.attacks.core.noise import Noise
from robustlab.attacks.core.search import Found
from robustlab.attacks.core.spaces import Ball, Norm, ball
from robustlab.attacks.core.steps import AutoSteps, CosineSteps, Steps
from robustlab.attacks.core.victim import Victim
from robustlab.attacks.norms.apgd import apgd
from robustlab.attacks.norms.square import search_squares

TARGETS, SCOUT_STEPS = 11, 6
PROBE = range(0, 1000, 32)
"""The short gradient-free search: 32 queries that hurry through Square's schedule."""
ROUGH = 0.6
"""Gradients are suspect where that search gains this share of what they gained."""


@dataclass(frozen=True)
class _Round:
    """Runs on each image's `most` nearest classes, if their lead left is below `near`, or `near_if_rough`."""

    rule: type[Steps]
    steps: int
    restarts: int
    most: int
    near: float
    near_if_rough: float


ROUNDS = (
    _Round(CosineSteps, 20, restarts=1, most=5, near=0.45, near_if_rough=0.75),
    _Round(AutoSteps, 100, restarts=1, most=3, near=0.2, near_if_rough=0.4),
    _Round(CosineSteps, 100, restarts=3, most=2, near=0.05, near_if_rough=0.12),
)
QUERIES = ((range(20, 150), 0.7), (range(150, 500), 0.5), (range(500, 1500), 0.35), (range(1500, 5000), 0.15))
"""Further parts of Square's schedule, each for the rough images that have less than this lead left."""


class _Campaign:
    """What is known about each image of a batch."""

    def __init__(self, victim: Victim, space: Ball, labels: Tensor, seed: int) -> None:
        self.victims, self.space, self.labels, self.seed = (victim, *victim.others), space, labels, seed
        with torch.no_grad():
            clean = victim(space.images)[0]
        self.targets = likeliest_wrong(clean, labels, TARGETS)
        self.leads = (score_of(clean, labels)[:, None] - clean.gather(1, self.targets)).clamp_min(1e-30)
        self.left = torch.ones_like(self.leads)
        """By image and target, the least share of the clean lead that any search has left."""
        self.clean_margin = margin(clean, labels)
        self.gain = torch.zeros_like(self.clean_margin)
        """The most that gradients have raised the margin."""
        self.best = Found.nothing(space.images)

    def climb(self, chosen: Tensor, rule: Steps, starts: range | None = None, way: int = 0) -> None:
        """Aim at each `chosen` (image, target): from the image itself, or from a random point for each of `starts`."""
        pairs = (chosen & ~self.best.beaten[:, None]).nonzero()
        numbers = torch.tensor(list(starts or [0]), device=pairs.device)
        runs = torch.cat([pairs.repeat(len(numbers), 1), numbers.repeat_interleave(len(pairs))[:, None]], 1)
        for part in runs.split(max(len(self.labels), 32)) if len(runs) else []:
            image, target, number = part.T
            space, labels, aim = self.space.take(image), self.labels[image], self.targets[image, target]
            run = number * TARGETS + target
            begin = space.random(Noise(space.images, self.seed, streams=run)) if starts else space.images
            found = ascend(self.victims[way], space, labels, begin, rule, margin, aim)
            if way == 0:
                left = -found.loss / self.leads[image, target]
                self.left.view(-1).scatter_reduce_(0, image * self.left.shape[1] + target, left, "amin")
                self.gain.scatter_reduce_(0, image, found.loss - self.clean_margin[image], "amax")
            if starts and len(self.victims) > 1 and len(rest := found.standing(stops=True)):
                # A softened model's boundary is not the real one's, so go on from here with the sharpest surrogate.
                sharp, finer = self.victims[-1], CosineSteps(rule.count, space.eps)
                found[rest] = ascend(
                    sharp, space.take(rest), labels[rest], found.points[rest], finer, margin, aim[rest]
                )
            for each in run.unique():
                self.best.merge(image[run == each], found[run == each])

    def untargeted(self, chosen: Tensor, rule: Steps) -> None:
        if len(image := (chosen & ~self.best.beaten).nonzero()[:, 0]):
            space = self.space.take(image)
            found = ascend(self.victims[0], space, self.labels[image], space.images, rule, log_odds)
            self.best.merge(image, found)

    def query(self, chosen: Tensor, queries: range, so_far: Found, fresh: bool = False) -> None:
        """Continue the gradient-free search that has got as far as `so_far`."""
        if len(image := (chosen & ~self.best.beaten).nonzero()[:, 0]):
            start = None if fresh else so_far.points[image]
            so_far[image] = search_squares(
                self.victims[0], self.space.take(image), self.labels[image], self.seed, queries, start
            )
            self.best.merge(image, so_far[image])

    def rough(self, squares: Found) -> Tensor:
        """The images on which that search keeps up with the gradients."""
        return squares.loss - self.clean_margin >= ROUGH * self.gain

    def nearest(self, most: int, near: Tensor) -> Tensor:
        return (self.left.argsort(dim=1, stable=True).argsort(1) < most) & (self.left < near[:, None])


def strong(victim: Victim, images: Tensor, labels: Tensor, seed: int, *, eps: float, norm: Norm = "linf") -> Tensor:
    if not victim.stops:  # a random model gives no lead to prune by
        return apgd(victim, images, labels, seed, eps=eps, norm=norm, restarts=2)
    campaign = _Campaign(victim, ball(images, eps, norm), labels, seed)
    everyone, ranks = torch.ones_like(campaign.best.beaten), torch.arange(campaign.left.shape[1], device=images.device)
    campaign.untargeted(everyone, CosineSteps(SCOUT_STEPS, eps))
    for rank in ranks:
        campaign.climb(everyone[:, None] & (ranks == rank), CosineSteps(SCOUT_STEPS, eps))
    for way in range(1, len(campaign.victims)):
        campaign.climb(campaign.nearest(1, everyone * torch.inf), CosineSteps(SCOUT_STEPS, eps), way=way)
    squares = Found.nothing(images)
    campaign.query(everyone, PROBE, squares, fresh=True)
    rough = campaign.rough(squares)
    for number, plan in enumerate(ROUNDS):
        chosen = campaign.nearest(plan.most, torch.where(rough, plan.near_if_rough, plan.near))
        campaign.climb(chosen, plan.rule(plan.steps, 2 * eps), range(10 * number, 10 * number + plan.restarts))
        if plan.rule is AutoSteps:
            campaign.untargeted(chosen.any(1), AutoSteps(plan.steps, 2 * eps))
    beaten = int(campaign.best.beaten.sum())
    lead, blind = (-campaign.clean_margin).clamp_min(1e-30), campaign.gain <= 0
    for queries, near in QUERIES:
        gained = squares.loss - campaign.clean_margin
        left = campaign.left.amin(1).minimum(1 - gained / lead)
        # A random search gains about as the root of its queries, so this is what its whole budget could reach.
        ahead = (gained > campaign.gain) & (gained * (5000 / queries.start) ** 0.5 > lead)
        campaign.query(blind | ahead | (campaign.rough(squares) & (left < near)), queries, squares)
    if int(campaign.best.beaten.sum()) > beaten:
        victim.ledger.notes.add("A gradient-free search broke images that gradients could not: gradients are masked.")
    return campaign.best.points
