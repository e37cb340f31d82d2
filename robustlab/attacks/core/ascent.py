"""The projected-ascent loop behind every gradient attack."""

from functools import partial

import torch
from torch import Tensor

from robustlab.attacks.core.losses import Loss, log_odds
from robustlab.attacks.core.search import Found, Pool
from robustlab.attacks.core.spaces import PerImage, Space
from robustlab.attacks.core.steps import Steps
from robustlab.attacks.core.victim import Reading, Victim

TRAIL_EVERY = 4
"""Steps between fingerprints. Any cycle still shows, a little later."""


class _Walk(PerImage):
    """An ascent's position."""

    def __init__(self, start: Tensor, labels: Tensor, target: Tensor | None) -> None:
        self.variables, self.labels, self.target = start, labels, target

    def read(self, victim: Victim, space: Space, loss: Loss, gradient: bool = True) -> Reading:
        with torch.set_grad_enabled(gradient):
            variables = self.variables.detach().requires_grad_(gradient)
            reading = victim.read(space.render(variables), self.labels, loss, self.target)
            if gradient:
                self.gradient = victim.gradient(reading.loss, variables)
        self.loss = reading.loss.detach()
        return reading

    def advance(self, step: int, space: Space, steps: Steps) -> None:
        self.variables = steps.move(step, space, self.variables, self.loss, self.gradient)


class _Trail(PerImage):
    """Fingerprints of the points visited. Fixed steps repeat for ever once they return to one of them."""

    def __init__(self, start: Tensor, steps: Steps) -> None:
        self.start, self.grain = start, 256 / steps.size  # far finer than a step, far coarser than rounding error
        self.seen = start.new_empty(len(start), steps.count // TRAIL_EVERY + 1, 2, dtype=torch.float64)
        weights = torch.randn(start[0].numel(), 2, generator=torch.Generator().manual_seed(0))
        self._weights = (weights * 2**20).round().to(start.device, torch.float64)

    def revisits(self, step: int, variables: Tensor) -> Tensor:
        cells = ((variables - self.start) * self.grain).round_()
        cells = cells.movedim(1, -1) if cells.ndim == 4 else cells  # flattening a channels-last batch is then free
        self.seen[:, step] = cells.flatten(1).double() @ self._weights  # whole numbers, so the sum is exact
        return (self.seen[:, :step] == self.seen[:, step, None]).all(2).any(1)


def ascend(
    victim: Victim,
    space: Space,
    labels: Tensor,
    start: Tensor,
    steps: Steps,
    loss: Loss = log_odds,
    target: Tensor | None = None,
    *,
    cycles: bool = False,
) -> Found:
    """Climb `loss` from `start`, and return the best variables that each image visited.

    An image is dropped once it is beaten, if the victim allows that. With `cycles`, which needs steps of one size, it
    is also dropped when it revisits a point, since the rest of its budget could show nothing new. If the victim works
    in bf16, each near miss is climbed again in fp32.
    """
    found = _climb(victim, space, labels, start, steps, loss, target, cycles)
    if victim.near and len(near := ((found.lead.abs() < victim.near) & ~(found.beaten & victim.stops)).nonzero()[:, 0]):
        towards = None if target is None else target[near]
        found[near] = _climb(
            victim.in_fp32(), space.take(near), labels[near], start[near], steps, loss, towards, cycles
        )
    return found


def pool_for(victim: Victim, space: Space, labels: Tensor, start: Tensor) -> Pool:
    """A pool from which an image leaves only on a verdict in fp32."""
    return Pool(start, partial(_exactly, victim.in_fp32(), space, labels) if victim.exact and victim.stops else None)


def _exactly(victim: Victim, space: Space, labels: Tensor, points: Tensor, index: Tensor) -> Reading:
    return victim.read(space.take(index).render(points), labels[index], log_odds)


def _climb(
    victim: Victim,
    space: Space,
    labels: Tensor,
    start: Tensor,
    steps: Steps,
    loss: Loss,
    target: Tensor | None,
    cycles: bool,
) -> Found:
    walk, pool = _Walk(start, labels, target), pool_for(victim, space, labels, start)
    trail = _Trail(start, steps) if cycles and steps.size and victim.draws == 1 else None
    for step in range(steps.count):
        pool.offer(walk.variables, walk.read(victim, space, loss), victim.stops)
        if trail and step % TRAIL_EVERY == 0:
            pool.done = pool.done | trail.revisits(step // TRAIL_EVERY, walk.variables)
        walk.advance(step, space, steps)
        if (victim.stops or trail) and (keep := pool.shrink()) is not None:
            if not len(keep):
                return pool.result()
            walk, space, steps, trail = walk.take(keep), space.take(keep), steps.take(keep), trail and trail.take(keep)
    pool.offer(walk.variables, walk.read(victim, space, loss, gradient=False), victim.stops)
    return pool.result()


def last_point(
    victim: Victim,
    space: Space,
    labels: Tensor,
    start: Tensor,
    steps: Steps,
    loss: Loss = log_odds,
    target: Tensor | None = None,
) -> Tensor:
    """The same ascent with no bookkeeping and no waiting for the device, for training."""
    walk = _Walk(start, labels, target)
    for step in range(steps.count):
        walk.read(victim, space, loss)
        walk.advance(step, space, steps)
    return walk.variables
