"""Per-image verdicts, and the figures made from them."""

from dataclasses import dataclass
from typing import Any

import torch
from scipy.special import betaincinv, stdtrit
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from robustlab.runtime.ranks import process_rank


@dataclass(frozen=True)
class Verdicts:
    """For each image, by its position in the data: its label, and whether the model was right clean and attacked."""

    index: Tensor
    labels: Tensor
    clean: Tensor
    robust: Tensor

    def within(self, index: Tensor) -> "Verdicts":
        """Only the images at those positions in the data."""
        keep = torch.isin(self.index, index)
        return Verdicts(*(values[keep] for values in vars(self).values()))

    def also(self, other: "Verdicts") -> "Verdicts":
        """Robust only where `other`, if it holds the same image, is too."""
        lost = torch.isin(self.index, other.index[~other.robust])
        return Verdicts(self.index, self.labels, self.clean, self.robust & ~lost)

    def in_common(self, other: "Verdicts") -> "Verdicts":
        """Only the images that `other` holds too, robust where both are."""
        return self.also(other).within(other.index)

    def figures(self, pi: float, tracks: Tensor | None = None) -> dict[str, Any]:
        """`n`, and clean, robust and weighted accuracy with their intervals. `tracks` are those of the whole split."""
        n, clean, robust = len(self.index), int(self.clean.sum()), int(self.robust.sum())
        own = None if tracks is None else tracks[self.index]
        intervals = {f"{name}_interval": interval_of(getattr(self, name), own) for name in ("clean", "robust")}
        accuracies = {"clean": clean / n, "robust": robust / n, "weighted": (pi * robust + (1 - pi) * clean) / n}
        bounds = zip(*intervals.values(), strict=True)
        return {"n": n, **accuracies, **intervals, "weighted_interval": [pi * r + (1 - pi) * c for c, r in bounds]}

    def per_class(self, names: list[str]) -> dict[str, dict[str, float]]:
        """By class name: its number of images, and its clean and robust accuracy."""
        labels, position, counts = self.labels.unique(return_inverse=True, return_counts=True)
        clean, robust = (position.bincount(right.double()) / counts for right in (self.clean, self.robust))
        columns = (column.tolist() for column in (labels, counts, clean, robust))
        return {names[label]: {"n": n, "clean": c, "robust": r} for label, n, c, r in zip(*columns, strict=True)}


def interval_of(right: Tensor, tracks: Tensor | None = None) -> list[float]:
    """The 95% interval of the share of images that are `right`.

    Frames of one track are not independent, so with `tracks` they count as fewer images: as many as would give the
    variance that is seen between tracks (Korn and Graubard, 1998).
    """
    n, share = len(right), float(right.double().mean())
    if tracks is None or (count := len(groups := tracks.unique(return_inverse=True)[1].bincount())) == n:
        return interval(int(right.sum()), n)
    excess = tracks.unique(return_inverse=True)[1].bincount(right.double()) - share * groups
    variance = float(excess.square().sum()) * count / max(count - 1, 1) / n**2
    effective = min(share * (1 - share) / variance, n) if variance > 1e-15 else count
    effective *= (stdtrit(n - 1, 0.975) / stdtrit(max(count - 1, 1), 0.975)) ** 2 if variance > 1e-15 else 1
    return interval(share * effective, effective)


def interval(right: float, n: float) -> list[float]:
    """The exact (Clopper-Pearson) 95% interval."""
    low = float(betaincinv(right, n - right + 1, 0.025)) if right else 0.0
    return [low, float(betaincinv(right + 1, n - right, 0.975)) if right < n else 1.0]


class VerdictMetric(Metric):
    """Gathers verdicts from every process, whose shares may differ in size or be empty."""

    full_state_update = False
    table: list[Tensor]

    def __init__(self, device: torch.device) -> None:
        super().__init__(sync_on_compute=process_rank()[1] > 1)
        self.add_state("table", [], dist_reduce_fx="cat")
        self.to(device)
        self.update(*[torch.zeros(0, dtype=torch.long, device=device)] * 4)

    def update(self, index: Tensor, labels: Tensor, clean: Tensor, robust: Tensor) -> None:
        self.table.append(torch.stack([index, labels, clean.long(), robust.long()], 1))

    def compute(self) -> Tensor:
        return dim_zero_cat(self.table)

    def verdicts(self) -> Verdicts:
        """Every process's verdicts, in the order of the data."""
        table = self.compute().cpu()
        index, labels, clean, robust = table[table[:, 0].argsort()].T.contiguous()
        return Verdicts(index.clone(), labels.clone(), clean.bool(), robust.bool())
