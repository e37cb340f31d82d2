"""Square Attack (Andriushchenko et al., 2020): a random search that needs no gradient."""

from bisect import bisect_left

import numpy as np
import torch
from torch import Tensor

from robustlab.attacks.core.ascent import pool_for
from robustlab.attacks.core.losses import margin
from robustlab.attacks.core.noise import Noise
from robustlab.attacks.core.search import Found
from robustlab.attacks.core.spaces import Ball, L1Ball, L2Ball, LinfBall, Norm, ball, length, unit
from robustlab.attacks.core.victim import Victim

HALVINGS = (10, 50, 200, 500, 1000, 2000, 4000, 6000, 8000)
"""The queries after which a square's share of the image, at first 0.8, is halved."""
FULL = 10_000
"""The length of that schedule. AutoAttack runs its first half."""


def square(
    victim: Victim, images: Tensor, labels: Tensor, seed: int, *, eps: float, norm: Norm = "linf", queries: int = 5000
) -> Tensor:
    """A budget under AutoAttack's hurries through the same schedule, so that it too ends on small squares."""
    stride = FULL // queries if queries < FULL // 2 else 1
    return search_squares(victim, ball(images, eps, norm), labels, seed, range(0, stride * queries, stride)).points


@torch.no_grad()
def search_squares(
    victim: Victim, space: Ball, labels: Tensor, seed: int, queries: range, start: Tensor | None = None
) -> Found:
    """Run the part `queries` of the schedule; a stride hurries through it. Each query's square is shared by a batch."""
    if start is None:
        start = _first_guess(space, Noise(space.images, seed))
    height, width = start.shape[2:]
    pool = pool_for(victim, space, labels, start)
    pool.offer(start, victim.read(start, labels, margin), victim.stops)
    random = np.random.default_rng([seed, queries.start])
    for query in queries:
        if victim.stops and (keep := pool.shrink()) is not None:
            if not len(keep):
                break
            space, labels = space.take(keep), labels[keep]
        side = round((0.8 / 2 ** bisect_left(HALVINGS, query) * height * width) ** 0.5)
        if isinstance(space, LinfBall):
            guess = _repaint(space, pool.best.points, min(max(side, 1), height, width), random)
        elif isinstance(space, L1Ball):
            guess = _add_spot(space, pool.best.points, min(max(side // 3, 1), height, width), random)
        else:
            guess = _move_mass(space, pool.best.points, min(max(side, 3) | 1, height, width), random)
        pool.offer(guess, victim.read(guess, labels, margin), victim.stops)
    return pool.result()


def _first_guess(space: Ball, noise: Noise) -> Tensor:
    """Vertical stripes in L-inf, and a grid of bumps in L2."""
    _, channels, height, width = space.images.shape
    if isinstance(space, LinfBall):
        return space.project(space.images + space.eps * (noise.uniform(channels, 1, width) - 0.5).sign())
    side = max(min(height, width) // 5, 2)
    signs = (noise.uniform(channels, -(-height // side), -(-width // side)) - 0.5).sign()
    tiles = torch.kron(signs, _bump(side).to(signs.device))[..., :height, :width]
    return space.project(space.images + space.eps * unit(tiles))


def _window(images: Tensor, side: int, random: np.random.Generator) -> tuple[slice, ...]:
    top, left = (int(random.integers(extent - side + 1)) for extent in images.shape[2:])
    return slice(None), slice(None), slice(top, top + side), slice(left, left + side)


def _signs(images: Tensor, random: np.random.Generator) -> Tensor:
    signs = torch.from_numpy(random.random((images.shape[1], 1, 1), np.float32) - 0.5).sign()
    return signs.to(images.device, non_blocking=True)


def _repaint(space: LinfBall, current: Tensor, side: int, random: np.random.Generator) -> Tensor:
    window, up = _window(current, side, random), _signs(current, random) > 0
    unchanged = (space.high[window].where(up, space.low[window]) == current[window]).flatten(1).all(1)
    guess = current.clone()
    guess[window] = space.high[window].where(up ^ unchanged[:, None, None, None], space.low[window])
    return guess


def _add_spot(space: L1Ball, current: Tensor, side: int, random: np.random.Generator) -> Tensor:
    """Spend up to half the budget on a square. The projection takes that from the smallest changes so far."""
    guess = current.clone()
    guess[_window(current, side, random)] += _signs(current, random) * space.eps / (2 * side**2 * current.shape[1])
    return space.project(guess)


def _bump(side: int) -> Tensor:
    """Two peaks of opposite sign, one above the other, of length 1 together."""
    halves = []
    for rows in (side // 2, side - side // 2):
        ring = (torch.arange(rows) - rows // 2).abs()[:, None].maximum((torch.arange(side) - side // 2).abs())
        peak = (1 / torch.arange(side // 2 + 1, 0, -1) ** 2).cumsum(0).flip(0)[ring]
        halves.append(peak / peak.norm().clamp_min(1e-12))
    bump = torch.cat([halves[0], -halves[1]])
    return bump / bump.norm()


def _move_mass(space: L2Ball, current: Tensor, side: int, random: np.random.Generator) -> Tensor:
    """Empty one square, and spend what it held and any unused budget on a bump in another."""
    to, away = _window(current, side, random), _window(current, side, random)
    change = current - space.images
    before, old = change.square().sum((2, 3), keepdim=True), change[to].clone()
    spare = (space.eps**2 - length(change) ** 2).clamp_min(0) / current.shape[1]
    change[to], change[away] = 0, 0
    freed = (before - change.square().sum((2, 3), keepdim=True)).clamp_min(0)
    bump = _bump(side).to(current.device, non_blocking=True)
    new = (bump if random.random() < 0.5 else bump.T) * _signs(current, random)
    new = new + old / old.norm(dim=(2, 3), keepdim=True).clamp_min(1e-12)
    change[to] = new / new.norm(dim=(2, 3), keepdim=True).clamp_min(1e-12) * (spare + freed).sqrt()
    return space.project(space.images + change)
