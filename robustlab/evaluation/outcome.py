"""What one battery entry gave, and its file, from which an interrupted battery continues."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from robustlab.evaluation.metrics import Verdicts
from robustlab.models.checkpoint import read_file
from robustlab.runtime.files import atomic

EXAMPLES = 6


def spread(values: Tensor) -> Tensor:
    """A few entries from all over, since images are often sorted by class."""
    return values[:: -(-len(values) // EXAMPLES)]


@dataclass
class Outcome:
    """Attributes:
    verdicts: By model.
    details: By model, further fields of its row: passes, seconds, notes, a substitute's accuracy.
    clean: A `spread` of the images, for galleries.
    attacked: Those same images attacked, or all of them on request, in the verdicts' order.
    views: What a pipeline's parts see of that spread, attacked.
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
