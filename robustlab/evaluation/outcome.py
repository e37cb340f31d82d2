"""What one battery entry gave, and its file, from which an interrupted battery continues."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from robustlab.checkpoint import read_file
from robustlab.evaluation.metrics import Verdicts
from robustlab.files import atomic


@dataclass
class Outcome:
    """Attributes:
    verdicts: By model.
    details: By model, further fields of its row: passes, seconds, notes, a substitute's accuracy.
    clean: The first few images, for galleries.
    attacked: Those same images attacked, or all of them on request, in the verdicts' order.
    views: What a pipeline's parts see of the first few attacked images.
    """

    verdicts: dict[str, Verdicts]
    details: dict[str, dict[str, Any]]
    clean: Tensor
    attacked: Tensor
    views: list[Tensor]

    def save(self, path: Path) -> None:
        with atomic(path) as file:
            torch.save(asdict(self), file)

    @classmethod
    def load(cls, path: Path) -> "Outcome":
        content = read_file(path)
        return cls(**content | {"verdicts": {name: Verdicts(**parts) for name, parts in content["verdicts"].items()}})
