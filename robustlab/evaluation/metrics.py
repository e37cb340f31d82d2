"""Per-image verdicts, and the figures made from them."""

from dataclasses import dataclass
from typing import Any

import torch
from scipy.special import betaincinv
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.functional.classification import multiclass_stat_scores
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
        keep = torch.isin(self.index, index)
        return Verdicts(*(values[keep] for values in vars(self).values()))

    def also(self, other: "Verdicts") -> "Verdicts":
        """Robust only where `other`, if it holds the same image, is too."""
        lost = torch.isin(self.index, other.index[~other.robust])
        return Verdicts(self.index, self.labels, self.clean, self.robust & ~lost)

    def figures(self, pi: float) -> dict[str, Any]:
        n, clean, robust = len(self.index), int(self.clean.sum()), int(self.robust.sum())
        intervals = {"clean_interval": interval(clean, n), "robust_interval": interval(robust, n)}
        accuracies = {"clean": clean / n, "robust": robust / n, "weighted": (pi * robust + (1 - pi) * clean) / n}
        bounds = zip(*intervals.values(), strict=True)
        return {"n": n, **accuracies, **intervals, "weighted_interval": [pi * r + (1 - pi) * c for c, r in bounds]}

    def per_class(self, names: list[str]) -> dict[str, dict[str, float]]:
        counts = {}
        for name, right in ("clean", self.clean), ("robust", self.robust):
            guesses = self.labels.where(right, len(names))  # a wrong answer, whichever it was, is one extra class
            counts[name] = multiclass_stat_scores(guesses, self.labels, len(names) + 1, average=None).tolist()
        return {
            name: {"n": n, **{kind: stats[label][0] / n for kind, stats in counts.items()}}
            for label, name in enumerate(names)
            if (n := counts["clean"][label][4])
        }


def interval(right: int, n: int) -> list[float]:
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
        table = self.compute().cpu()
        index, labels, clean, robust = table[table[:, 0].argsort()].T.contiguous()
        return Verdicts(index.clone(), labels.clone(), clean.bool(), robust.bool())
