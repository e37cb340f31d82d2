"""The bookkeeping that every search shares: each image's best point so far, and which images are still in play."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from robustlab.attacks.core.spaces import column
from robustlab.attacks.core.victim import Reading

LONGEST_GAP = 32
"""The most steps that a search takes without looking at which images are done."""


@dataclass
class Found:
    """Per image: the best point, its loss, and the model's state there, as in `Reading`."""

    points: Tensor
    loss: Tensor
    wrong: Tensor
    beaten: Tensor
    lead: Tensor

    @classmethod
    def nothing(cls, points: Tensor) -> "Found":
        """The state before any search, which every real reading improves on."""
        no = torch.zeros(len(points), dtype=torch.bool, device=points.device)
        loss = torch.full_like(no, -torch.inf, dtype=torch.float32)
        return cls(points.clone(), loss, no, no.clone(), -loss)

    def __getitem__(self, index: Tensor) -> "Found":
        return Found(*(values[index] for values in vars(self).values()))

    def __setitem__(self, index: Tensor, other: "Found") -> None:
        for name, values in vars(self).items():
            values[index] = getattr(other, name)

    def offer(self, points: Tensor, reading: "Reading | Found", frozen: Tensor | None = None) -> None:
        """Keep the better point: one that fools the model beats one that does not, and then the loss decides."""
        rank, best_rank = reading.wrong.int() + reading.beaten, self.wrong.int() + self.beaten
        better = (rank > best_rank) | ((rank == best_rank) & (reading.loss > self.loss))
        if frozen is not None:
            better &= ~frozen
        self.points = points.detach().where(column(better, points), self.points)
        self.loss, self.lead = reading.loss.detach().where(better, self.loss), reading.lead.where(better, self.lead)
        self.wrong, self.beaten = reading.wrong.where(better, self.wrong), reading.beaten.where(better, self.beaten)

    def merge(self, index: Tensor, other: "Found") -> None:
        """Offer the results of a search on the images at `index`."""
        part = self[index]
        part.offer(other.points, other)
        self[index] = part

    def standing(self, stops: bool) -> Tensor:
        """Positions of the images that are still worth attacking."""
        return (~(self.beaten & stops)).nonzero()[:, 0]


class Pool:
    """The images that a search is still working on. One that is done keeps its result and soon leaves the batch.

    Args:
        confirm: For a search in bf16: the fp32 reading of some points, given their images' places in the first order.
    """

    def __init__(self, start: Tensor, confirm: Callable[[Tensor, Tensor], Reading] | None = None) -> None:
        self.best, self._all, self._confirm = Found.nothing(start), Found.nothing(start), confirm
        self.done, self._confirmed = torch.zeros_like(self.best.wrong), torch.zeros_like(self.best.wrong)
        self._positions = torch.arange(len(start), device=start.device)
        self._calls, self._next_look = 0, 1

    def offer(self, points: Tensor, reading: Reading, stops: bool) -> None:
        """Keep each better point. With `stops`, an image that is beaten is done."""
        self.best.offer(points, reading, self.done)
        if stops:
            self.done = self.done | self.best.beaten

    def shrink(self) -> Tensor | None:
        """The positions to keep, once enough images are done that a new batch size pays for itself.

        Call it at each step. To look, the host must wait for the device, so it looks ever more rarely.
        """
        self._calls += 1
        if self._calls < self._next_look:
            return None
        self._next_look += min(-(-self._calls // 2), LONGEST_GAP)
        self._check_claims()
        keep = (~self.done).nonzero()[:, 0]
        if (len(self.done) - len(keep)) * (5 if self.done.is_cuda else 12) < len(self.done):
            return None
        self._all[self._positions] = self.best
        self.best, self.done, self._positions = self.best[keep], self.done[keep], self._positions[keep]
        self._confirmed = self._confirmed[keep]
        return keep

    def result(self) -> Found:
        """The best point of every image, in the first order."""
        self._check_claims()
        self._all[self._positions] = self.best
        return self._all

    def _check_claims(self) -> None:
        """An image that only bf16 takes for beaten goes back into the search."""
        if self._confirm and len(index := (self.best.wrong & ~self._confirmed).nonzero()[:, 0]):
            with torch.no_grad():
                reading = self._confirm(self.best.points[index], self._positions[index])
            self.best.wrong[index], self.best.lead[index] = reading.wrong, reading.lead
            self.best.beaten[index] = self._confirmed[index] = self.done[index] = reading.beaten
