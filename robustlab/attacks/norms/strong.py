"""`strong`: AutoAttack's verdict at a small part of its cost, by spending steps only where they can change it.

A few steps towards each likely wrong class show how much of the label's lead over that class an attack leaves. Longer
searches go only to the pairs of image and class with little lead left. A short gradient-free search checks each image's
gradients: where it keeps up with them, they are not trusted, and the image gets wider nets and more queries.
Near misses are finished by squares and gradients together, from the best point found.
Where gradients are followed in bf16, near misses also get their last steps in fp32, and so do all long queries.
Every decision is made per image, so a verdict does not depend on the rest of the batch.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from robustlab.attacks.core.ascent import ascend
from robustlab.attacks.core.batches import batched, even_parts
from robustlab.attacks.core.losses import log_odds, margin
from robustlab.attacks.core.noise import Noise
from robustlab.attacks.core.search import Found
from robustlab.attacks.core.spaces import Ball, Norm, ball
from robustlab.attacks.core.steps import AutoSteps, CosineSteps, Steps
from robustlab.attacks.core.victim import Victim
from robustlab.attacks.norms.differences import by_differences
from robustlab.attacks.norms.expectation import over_randomness
from robustlab.attacks.norms.rays import rays
from robustlab.attacks.norms.square import search_squares

TARGETS, SCOUT_STEPS = 11, 6
PROBE = range(0, 1000, 32)
"""The short gradient-free search: 32 queries that hurry through Square's schedule."""
ROUGH, SOMEWHAT_ROUGH, UNEVEN = 0.6, 0.35, 0.1
"""Gradients are suspect where that search gains 0.6 of what they gained. So they are at 0.35, if searches from random
points then take a tenth more of the lead than the first short ones did."""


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
NEAR_MISS, FINISH = 0.1, range(100, 10_000, 10)
"""A rough image with under a tenth of its lead left gets 1,000 squares and a long ascent from its best point. On
adversarially trained MNIST models, either kind of search alone stalls just short of the boundary."""
LAST_SHARE, LAST_STEPS = 0.03, 20
"""After a search in bf16, an image with under 3% of its lead left gets 20 steps in fp32 from its best point."""


class _Campaign:
    """What is known about each image of a batch."""

    def __init__(self, victim: Victim, space: Ball, labels: Tensor, seed: int) -> None:
        self.victims = [replace(way, near=0) for way in (victim, *victim.others)]  # near misses are finished once
        self.space, self.labels, self.seed, self.exact = space, labels, seed, victim.in_fp32()
        least = min(32, (1 << 18) // space.images.shape[2:].numel())  # few small images would waste the device
        self.size = victim.batch_size or max(len(labels), least)
        with torch.no_grad():
            clean = batched(lambda images: self.exact(images)[0].clone(), self.size, space.images)
        self.targets = victim.rivals(clean, labels, TARGETS)
        self.leads = torch.stack([-victim.value(margin, clean, labels, each) for each in self.targets.T], 1).clamp_min(
            1e-30
        )
        self.left = torch.ones_like(self.leads)
        """By image and target, the least share of the clean lead that any search has left."""
        self.clean_margin = victim.value(margin, clean, labels)
        self.gain = torch.zeros_like(self.clean_margin)
        """The most that gradients have raised the margin."""
        self.best = Found.nothing(space.images)
        self.uneven = torch.zeros_like(self.best.beaten)

    def batches(self, chosen: Tensor) -> tuple[Tensor, ...]:
        """The places of the `chosen` images that are not yet beaten."""
        return even_parts((chosen & ~self.best.beaten).nonzero()[:, 0], self.size)

    def climb(self, chosen: Tensor, rule: Steps, starts: range | None = None, way: int = 0) -> None:
        """Aim at each `chosen` (image, target): from the image itself, or from a random point for each of `starts`."""
        pairs = (chosen & ~self.best.beaten[:, None]).nonzero()
        numbers = torch.tensor(list(starts or [0]), device=pairs.device)
        runs = torch.cat([pairs.repeat(len(numbers), 1), numbers.repeat_interleave(len(pairs))[:, None]], 1)
        for part in even_parts(runs, self.size):
            image, target, number = part.T
            space, labels, towards = self.space.take(image), self.labels[image], self.targets[image, target]
            run = number * TARGETS + target
            begin = space.random(Noise(space.images, self.seed, streams=run)) if starts else space.images
            found = ascend(self.victims[way], space, labels, begin, rule, margin, towards)
            if way == 0:
                left = (-found.loss - self.victims[0].error) / self.leads[image, target]
                self.left.view(-1).scatter_reduce_(0, image * self.left.shape[1] + target, left, "amin")
                self.gain.scatter_reduce_(0, image, found.loss - self.clean_margin[image], "amax")
            if starts and len(self.victims) > 1 and len(rest := found.standing(stops=True)):
                # A softened model's boundary is not the real one's, so go on from here with the sharpest surrogate.
                sharp, finer = self.victims[-1], CosineSteps(rule.count, space.eps)
                found[rest] = ascend(
                    sharp, space.take(rest), labels[rest], found.points[rest], finer, margin, towards[rest]
                )
            for each in run.unique():
                self.best.merge(image[run == each], found[run == each])

    def untargeted(self, chosen: Tensor, rule: Steps) -> None:
        for image in self.batches(chosen):
            space = self.space.take(image)
            found = ascend(self.victims[0], space, self.labels[image], space.images, rule, log_odds)
            self.best.merge(image, found)

    def query(self, chosen: Tensor, queries: range, so_far: Found, fresh: bool = False) -> None:
        """Continue the gradient-free search that has got as far as `so_far`."""
        for image in self.batches(chosen):
            victim, start = (self.victims[0], None) if fresh else (self.exact, so_far.points[image])
            so_far[image] = search_squares(
                victim, self.space.take(image), self.labels[image], self.seed, queries, start
            )
            self.best.merge(image, so_far[image])

    def finish(self, chosen: Tensor, queries: range, rule: Steps) -> None:
        """Go on from each image's best point: with squares, and if those fail along the gradient."""
        for image in self.batches(chosen):
            victim, space, labels = self.exact, self.space.take(image), self.labels[image]
            found = search_squares(victim, space, labels, self.seed, queries, start := self.best.points[image])
            if len(rest := found.standing(stops=True)):
                found.merge(rest, ascend(victim, space.take(rest), labels[rest], start[rest], rule, margin))
            self.best.merge(image, found)

    def last_steps(self, chosen: Tensor, rule: Steps) -> None:
        """Go on from each image's best point in fp32, through the sharpest way."""
        for image in self.batches(chosen):
            given = self.space.take(image), self.labels[image], self.best.points[image]
            self.best.merge(image, ascend(self.victims[-1].in_fp32(), *given, rule, margin))

    def rough(self, squares: Found, share: float = ROUGH) -> Tensor:
        """The images on which that search keeps up with the gradients, or that are `uneven`."""
        return (squares.loss - self.clean_margin >= share * self.gain) | self.uneven

    def nearest(self, most: int, near: Tensor) -> Tensor:
        return (self.left.argsort(dim=1, stable=True).argsort(1) < most) & (self.left < near[:, None])


def strong(victim: Victim, images: Tensor, labels: Tensor, seed: int, *, eps: float, norm: Norm = "linf") -> Tensor:
    """The attack to publish a figure from: the worst case within `eps`, in L-inf, L2 or L1."""
    if victim.draws > 1 and not victim.blind:
        return over_randomness(victim, ball(images, eps, norm), labels)
    if victim.draws > 1:  # each query asks a few times, and takes the mean for the answer
        victim = replace(victim, stops=True, draws=4)
    campaign = _Campaign(victim, ball(images, eps, norm), labels, seed)
    everyone, ranks = torch.ones_like(campaign.best.beaten), torch.arange(campaign.left.shape[1], device=images.device)
    campaign.untargeted(everyone, CosineSteps(SCOUT_STEPS, eps))
    for rank in ranks:
        campaign.climb(everyone[:, None] & (ranks == rank), CosineSteps(SCOUT_STEPS, eps))
    for way in range(1, len(campaign.victims)):
        campaign.climb(campaign.nearest(1, everyone * torch.inf), CosineSteps(SCOUT_STEPS, eps), way=way)
    squares = Found.nothing(images)
    campaign.query(everyone, PROBE, squares, fresh=True)
    rough, scouted = campaign.rough(squares) | victim.suspect, campaign.left.amin(1)
    doubtful = campaign.rough(squares, SOMEWHAT_ROUGH) & (not victim.others)  # several surrogates differ by design
    for number, plan in enumerate(ROUNDS):
        chosen = campaign.nearest(plan.most, torch.where(rough, plan.near_if_rough, plan.near))
        campaign.climb(chosen, plan.rule(plan.steps, 2 * eps), range(10 * number, 10 * number + plan.restarts))
        campaign.uneven = doubtful & (scouted - campaign.left.amin(1) > UNEVEN)
        rough = rough | campaign.uneven
        if plan.rule is AutoSteps:
            campaign.untargeted(chosen.any(1), AutoSteps(plan.steps, 2 * eps))
    if victim.exact:
        campaign.last_steps(campaign.left.amin(1) < LAST_SHARE, CosineSteps(LAST_STEPS, eps / 4))
    beaten = int(campaign.best.beaten.sum())
    scored = squares.loss > campaign.clean_margin
    if (
        victim.blind
        and victim.draws == 1
        and not victim.targeted
        and len(index := (scored & ~campaign.best.beaten).nonzero()[:, 0])
    ):
        campaign.best.merge(index, by_differences(victim, campaign.space.take(index), labels[index]))
    lead, blind = (-campaign.clean_margin).clamp_min(1e-30), campaign.gain <= 0
    missed = campaign.rough(squares) & (campaign.left.amin(1) < NEAR_MISS) & victim.first
    campaign.finish(missed, FINISH, CosineSteps(200, eps))
    for queries, near in QUERIES if victim.first else ():
        gained = squares.loss - campaign.clean_margin
        left = campaign.left.amin(1).minimum(1 - gained / lead)
        # A random search gains about as the root of its queries, so this is what its whole budget could reach.
        ahead = (gained > campaign.gain) & (gained * (5000 / queries.start) ** 0.5 > lead)
        campaign.query(blind | ahead | (campaign.rough(squares) & (left < near)), queries, squares)
    if victim.blind and victim.first and len(index := campaign.best.standing(stops=True)):
        points = rays(victim, images[index], labels[index], seed, eps=eps, norm=norm)
        campaign.best.merge(index, Found(points, **vars(victim.read(points, labels[index], margin))))
    victim.ledger.queried += int(campaign.best.beaten.sum()) - beaten
    return campaign.best.points
