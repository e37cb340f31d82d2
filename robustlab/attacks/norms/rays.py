"""RayS (Chen and Gu, 2020): a search that needs only the model's answer, and no scores or gradients."""

import torch
from torch import Tensor

from robustlab.attacks.core.losses import margin
from robustlab.attacks.core.search import Pool
from robustlab.attacks.core.spaces import Norm, PerImage, ball, column, size_of
from robustlab.attacks.core.victim import Reading, Victim

LEAST_SHRINK = 0.002
"""The finest step, as a share of the radius, by which the boundary is located along a ray."""


class _Rays(PerImage):
    """For each image, the best ray of signs so far and the least radius at which the model is wrong along it.

    An image alternates between trying a smaller radius, for as long as that works, and flipping the next block of
    signs. The blocks halve in size each time that all of them have been tried.
    """

    def __init__(self, images: Tensor) -> None:
        self.signs, self.radius = torch.ones_like(images).flatten(1), images.new_ones(len(images))
        self.shrink, self.block = torch.zeros_like(self.radius), torch.ones_like(self.radius, dtype=torch.long)
        self._places = torch.arange(self.signs.shape[1], device=images.device)

    def propose(self) -> tuple[Tensor, Tensor]:
        count = 2 ** self.block.double().log2().floor().long()
        inside = self._places * count[:, None] // len(self._places) == (self.block - count)[:, None]
        flipped = inside & (self.shrink == 0)[:, None]
        return self.signs.where(~flipped, -self.signs), self.radius * (1 - self.shrink)

    def learn(self, signs: Tensor, radius: Tensor, wrong: Tensor) -> None:
        flipping = self.shrink == 0
        self.signs, self.radius = signs.where(wrong[:, None], self.signs), radius.where(wrong, self.radius)
        self.block = (self.block + flipping - 1) % (2 * len(self._places)) + 1
        self.shrink = torch.where(wrong, (3 * self.shrink).clamp(LEAST_SHRINK, 0.5), self.shrink / 6)
        self.shrink = self.shrink.where(self.shrink >= LEAST_SHRINK, 0)


@torch.no_grad()
def rays(
    victim: Victim, images: Tensor, labels: Tensor, seed: int, *, eps: float, norm: Norm = "linf", queries: int = 10_000
) -> Tensor:
    """Look for the corner of the L-inf ball towards which the boundary is nearest. In L2, the same rays are tried.

    An image that is not broken comes back moved as far along its best ray as `eps` allows.
    """
    pool, state, given = Pool(images), _Rays(images), images
    for _ in range(queries):
        signs, radius = state.propose()
        points = (images + column(radius, images) * signs.view(images.shape)).clamp(0, 1)
        reading = victim.read(points, labels, margin)
        state.learn(signs, radius, reading.wrong)
        broken = reading.wrong & (size_of(points - images, norm) <= eps)
        nearness = (-radius).where(reading.wrong, -torch.inf)
        pool.offer(points, Reading(nearness, broken, broken, reading.lead), stops=True)
        if (keep := pool.shrink()) is not None:
            if not len(keep):
                break
            images, labels, state = images[keep], labels[keep], state.take(keep)
    found = pool.result()
    return found.points.where(column(found.wrong, given), ball(given, eps, norm).project(found.points))
