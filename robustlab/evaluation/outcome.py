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
    """The result of one battery entry.

    Attributes:
        verdicts: By model.
        details: By model, further fields of its row: passes, seconds, notes, doubts, a substitute's accuracy.
        clean: A `spread` of the images, for galleries.
        attacked: Those same images attacked, or all of them on request, in the verdicts' order.
        views: What a pipeline's parts see of that spread, attacked.
        answers: For each image of that spread, its label and the model's answers before and after the attack.
        distances: For the `distance` attack, by model, each image's: 0 if it is wrong when clean, or infinite if no
            misclassified image was found.
    """

    verdicts: dict[str, Verdicts]
    details: dict[str, dict[str, Any]]
    clean: Tensor
    attacked: Tensor
    views: list[Tensor]
    answers: list[list[int]]
    distances: dict[str, Tensor]

    def save(self, path: Path, origin: str) -> None:
        """`origin` is a digest of everything that the outcome was made from."""
        with atomic(path) as file:
            torch.save(asdict(self) | {"origin": origin}, file)

    @classmethod
    def load(cls, path: Path, origin: str) -> "Outcome | None":
        """The outcome in `path`, if there is one and it was made from the same things."""
        if not path.exists() or (content := read_file(path)).pop("origin", None) != origin:
            return None
        return cls(**content | {"verdicts": {name: Verdicts(**parts) for name, parts in content["verdicts"].items()}})
