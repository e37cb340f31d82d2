"""`distance`: each image's least perturbation that changes the model's answer.

As in FMN (Pintor et al., 2021), the search climbs the margin inside a ball whose radius it adjusts as it goes. Here the
radius follows Newton's method, each norm takes its own steepest step, and other wrong classes are tried where their
gradients say that they may be nearer. L0 follows sigma-zero (Cinà et al., 2025) instead. Every distance belongs to a
misclassified image, so it is an upper bound.
"""

import math

import torch
from torch import Tensor

from robustlab.attacks.core.losses import margin
from robustlab.attacks.core.spaces import Metric, ball, column, room_towards, size_of, unit
from robustlab.attacks.core.victim import ROUNDING, Reading, Victim

RANKED, TRIED, TRIAL_STEPS = 9, 2, 5
"""The nine likeliest wrong classes are ranked by their gradient at the image, and two of them may get a short trial."""
SETTLED, FURTHER, FEW_VALUES = 0.06, 4, 12
"""An image is searched again if the second half of its first search still gained 6%, or in L0 if it needs over 12
values. That is repeated up to four times, for as long as each search gains 1%."""


def _cosine(step: int, steps: int) -> float:
    return (1 + math.cos(math.pi * step / steps)) / 2


def _largest_one(batch: Tensor) -> Tensor:
    return batch / batch.abs().amax((1, 2, 3), keepdim=True).clamp_min(1e-30)


class _Search:
    """Keeps each image's nearest misclassified point. `index` is always the positions of the images to work on."""

    def __init__(self, victim: Victim, images: Tensor, labels: Tensor, norm: Metric) -> None:
        self.victim, self.images, self.labels, self.norm = victim, images, labels, norm
        self.points, self.sizes = images.clone(), torch.full_like(labels, torch.inf, dtype=torch.float32)
        self.halfway = self.sizes.clone()
        """The sizes halfway through each image's last long search."""
        self.farthest = size_of(images.maximum(1 - images), norm)

    def read(self, index: Tensor, points: Tensor, target: Tensor | None = None) -> Reading:
        reading = self.victim.read(points, self.labels[index], margin, target)
        sizes = size_of(points.detach() - self.images[index], self.norm).where(reading.beaten, torch.inf)
        nearer = sizes < self.sizes[index]
        self.points[index] = points.detach().where(column(nearer, points), self.points[index])
        self.sizes[index] = sizes.where(nearer, self.sizes[index])
        return reading

    def climb(self, index: Tensor, points: Tensor, target: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """The margin at `points`, whether the model is beaten there, and the margin's gradient."""
        reading = self.read(index, points := points.detach().requires_grad_(), target)
        return reading.loss.detach(), reading.beaten, self.victim.gradient(reading.loss, points)

    def slope(self, images: Tensor, gradient: Tensor, radius: Tensor) -> Tensor:
        """What one more unit of radius adds to the margin, if the model is linear."""
        room, steep = room_towards(images, gradient), gradient.abs()
        if self.norm in ("l1", "l0"):
            return (steep * (room if self.norm == "l0" else room > 0)).amax((1, 2, 3)).clamp_min(1e-20)
        free = room > column(radius, room) * (1 if self.norm == "linf" else unit(gradient).abs())
        return size_of(steep * free, "l1" if self.norm == "linf" else "l2").clamp_min(1e-20)

    def rank(self) -> tuple[Tensor, Tensor]:
        """The wrong classes, nearest first by a linear model of the scores, and that model's distances to them."""
        scores, estimates = self.victim(given := self.images.detach().requires_grad_())[0], []
        rivals, everyone = self.victim.rivals(scores.detach(), self.labels, RANKED), torch.arange(len(given))
        best, best_points = torch.full_like(self.sizes, torch.inf), self.images
        for target in rivals.T:
            value = self.victim.value(margin, scores, self.labels, target)
            lead, gradient = -value.detach(), self.victim.gradient(value, given, again=True)
            if self.norm in ("l1", "l0"):
                beyond = lead + 1.5 * ROUNDING * scores.detach().abs().amax(1).clamp_min(0.1)
                points = _cheapest_values(self.images, gradient, beyond, self.norm)
                estimates.append(size := size_of(points - self.images, self.norm).clamp_min(1e-7))
                best, best_points = size.minimum(best), points.where(column(size < best, points), best_points)
            else:
                estimates.append(lead / self.slope(self.images, gradient, torch.zeros_like(lead)))
        with torch.no_grad():
            self.read(everyone.to(given.device), best_points)
        distances, order = torch.stack(estimates, 1).nan_to_num().clamp_min(1e-7).sort(1)
        return rivals.gather(1, order), distances

    def descend(
        self, index: Tensor, target: Tensor | None, points: Tensor, radius: Tensor, steps: int, size: float = 1
    ) -> tuple[Tensor, Tensor]:
        """Returns the last points, and an estimate of the distance to the boundary from there."""
        assert self.norm != "l0"
        images, mean = self.images[index], torch.zeros_like(points)
        for step in range(steps + 1):
            value, beaten, gradient = self.climb(index, points, target)
            cosine, change = size * _cosine(step, steps), (-value / self.slope(images, gradient, radius)).nan_to_num()
            if step == steps:
                break
            if step == steps // 2 and target is None:
                self.halfway[index] = self.sizes[index]
            if step:  # Newton's step, within bounds that close in, and aiming just past the boundary
                least, most = radius * 0.15 * cosine**2, radius * (0.003 + 0.3 * cosine)
                move = (change + 0.001 * radius).abs().clamp(least, most)
                outward = move.where(self.sizes[index].isfinite(), (2 * change).clamp(0.3 * radius, radius))
                radius = torch.where(beaten, radius - move, radius + outward)
            radius = radius.minimum(self.sizes[index]).minimum(self.farthest[index])
            space, mean = ball(images, column(radius, images), self.norm), unit(gradient) + mean / 2
            points = space.project(points + (0.01 + cosine) * space.eps * space.direction(mean))
        return points, (radius + change).clamp_min(radius / 2)

    def thin_out(self, index: Tensor, points: Tensor, steps: int, size: float = 1) -> None:
        """Sigma-zero: climb the margin, or once past the boundary a smooth count, and drop the small changes."""
        images, threshold = self.images[index], torch.full_like(self.sizes[index], 0.3 * size)
        for step in range(steps + 1):
            _, beaten, gradient = self.climb(index, points, None)
            change, rate = points - images, size * (0.1 + 0.9 * _cosine(step, steps))
            fewer = -2e-3 * change / (change.square() + 1e-3).square() / change[0].numel()
            push = gradient * ~column(beaten, gradient) + fewer
            push = push * (room_towards(points, push) > 0)
            points = (points + rate * _largest_one(push)).clamp(0, 1)
            threshold = (threshold + 0.04 * rate * (2 * beaten - 1)).clamp(0, 1)
            points = points.where((points - images).abs() >= column(threshold, points), images)

    @torch.no_grad()
    def bisect(self, index: Tensor, points: Tensor, rounds: int = 4) -> None:
        """Look for the boundary on the line from each image through its point, within a few percent of the point."""
        images = self.images[index]
        low, high = (torch.full_like(self.sizes[index], share) for share in (0.985, 1.025))
        for _ in range(rounds):
            middle = (low + high) / 2
            beaten = self.read(index, images.lerp(points, column(middle, images)).clamp(0, 1)).beaten
            low, high = low.where(beaten, middle), middle.where(beaten, high)


def _cheapest_values(images: Tensor, gradient: Tensor, lead: Tensor, norm: Metric) -> Tensor:
    """A linear model's exact answer in L1 or L0: move the most effective values first, until the lead is gone."""
    room = room_towards(images, gradient).flatten(1)
    gains = (steep := gradient.abs().flatten(1)) * room
    order = (gains if norm == "l0" else steep).topk(min(gains.shape[1], 512)).indices
    gains = gains.gather(1, order)
    share = ((lead[:, None] - (gains.cumsum(1) - gains)) / gains).nan_to_num().clamp(0, 1)
    moves = torch.zeros_like(room).scatter(1, order, share) * room
    return (images + gradient.sign() * moves.view(images.shape)).clamp(0, 1)


def distance(
    victim: Victim, images: Tensor, labels: Tensor, seed: int, *, norm: Metric = "linf", steps: int = 32
) -> Tensor:
    """The nearest misclassified image found, or else the image itself. `steps` is a search's length."""
    search, everyone = _Search(victim, images, labels, norm), torch.arange(len(images), device=images.device)
    rivals, estimates = search.rank()
    if norm == "l0":
        search.thin_out(everyone, images, steps * 5 // 4, 0.5)
    else:
        small = search.farthest / (56 if norm != "l1" else 400)
        search.bisect(everyone, search.descend(everyone, None, images, estimates[:, 0].minimum(small), steps)[0])
        with torch.no_grad():
            reached = victim(search.points)[0].argmax(1)
        for rival, estimate in zip(rivals.T[: TRIED + 1], estimates.T, strict=False):
            if len(index := ((rival != reached) & (estimate < 1.25 * estimates[:, 0])).nonzero()[:, 0]):
                radius = search.sizes[index].minimum(search.farthest[index] / 4)
                points, guess = search.descend(index, rival[index], images[index], radius, TRIAL_STEPS)
                if (near := guess < 1.05 * search.sizes[index]).any():
                    index = index[near]
                    last, _ = search.descend(index, rival[index], points[near], guess[near], steps // 2, 0.5)
                    search.bisect(index, last)
    unsettled = search.sizes > FEW_VALUES if norm == "l0" else ~(search.sizes > (1 - SETTLED) * search.halfway)
    if unsettled.float().mean() > 0.5 and norm != "l0":
        victim.ledger.doubts.add("Most distances were slow to settle, so a longer search (steps=) may lower them.")
    for _ in range(FURTHER):
        if not len(index := (unsettled | search.sizes.isinf()).nonzero()[:, 0]):
            break
        before = search.sizes.clone()
        if norm == "l0":
            search.thin_out(index, search.points[index], 2 * steps)
        else:
            radius = search.sizes[index].minimum(search.farthest[index] / 2)
            search.bisect(index, search.descend(index, None, search.points[index], radius, steps)[0])
        unsettled = search.sizes < (1 - SETTLED / 6) * before
    return search.points
