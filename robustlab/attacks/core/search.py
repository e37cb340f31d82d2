"""The bookkeeping that every search shares: each image's best point so far, and which images are still in play."""

from dataclasses import dataclass

import torch
from torch import Tensor

from robustlab.attacks.core.spaces import column
from robustlab.attacks.core.victim import Reading


@dataclass
class Found:
    """Per image: the best point, its loss, and the model's state there, as in `Reading`."""

    points: Tensor
    loss: Tensor
    wrong: Tensor
    beaten: Tensor

    @classmethod
    def nothing(cls, points: Tensor) -> "Found":
        """The state before any search, which every real reading improves on."""
        no = torch.zeros(len(points), dtype=torch.bool, device=points.device)
        return cls(points.clone(), torch.full_like(no, -torch.inf, dtype=torch.float32), no, no.clone())

    def __getitem__(self, index: Tensor) -> "Found":
        return Found(self.points[index], self.loss[index], self.wrong[index], self.beaten[index])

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
        self.loss = reading.loss.detach().where(better, self.loss)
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
    """The images that a search is still working on. One that is done keeps its result and soon leaves the batch."""

    def __init__(self, start: Tensor) -> None:
        self.best, self._all = Found.nothing(start), Found.nothing(start)
        self.done = torch.zeros_like(self.best.wrong)
        self._positions = torch.arange(len(start), device=start.device)

    def offer(self, points: Tensor, reading: Reading, stops: bool) -> None:
        """Keep each better point. With `stops`, an image that is beaten is done."""
        self.best.offer(points, reading, self.done)
        if stops:
            self.done = self.done | self.best.beaten

    def shrink(self) -> Tensor | None:
        """The positions to keep, once enough images are done that a new batch size pays for itself."""
        share = 5 if self.done.is_cuda else 12
        if int(self.done.sum()) * share < len(self.done):
            return None
        self._all[self._positions] = self.best
        keep = (~self.done).nonzero()[:, 0]
        self.best, self.done, self._positions = self.best[keep], self.done[keep], self._positions[keep]
        return keep

    def result(self) -> Found:
        """The best point of every image, in the first order."""
        self._all[self._positions] = self.best
        return self._all
