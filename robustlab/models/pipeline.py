"""The optional protocol through which a model made of parts helps the battery attack and explain it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeGuard

from torch import Tensor, nn


@dataclass(frozen=True)
class Surrogate:
    """A differentiable way into a model.

    Attributes:
        scores: Maps images to (class scores to climb, logits to judge by).
        exact: Whether those logits are the real model's. If not, results are judged again afterwards.
        name: What the notes call it.
    """

    scores: Callable[[Tensor], tuple[Tensor, Tensor]]
    exact: bool = True
    name: str = "a surrogate of the pipeline"


class Composite(Protocol):
    """A model with a `main` classifier and further parts that check or correct it.

    If parts can abstain, it also has `abstention`: a differentiable function from images to a value for each, which
    is 0 where some part begins to abstain and 1 where all wholly do. `strong` and `autoattack` then head for that too.
    """

    main: nn.Module
    costly: bool
    """Whether a forward pass is so slow that attacks must keep to a budget of them."""

    def variants(self, images: Tensor) -> dict[str, Tensor]:
        """Logits by row name: `pipeline`, `main`, and any others worth a row."""

    def surrogates(self) -> list[Surrogate]:
        """The one that best shows how near an image is to breaking comes first, and the sharpest last."""

    def views(self, images: Tensor) -> list[Tensor]:
        """What its parts see, as batches of images in [0, 1]."""

    def explain(self, images: Tensor) -> list[dict[str, Any]]:
        """For each image, its `class`, that class's `probability`, and the reasons."""

    def in_words(self, explanation: dict[str, Any]) -> list[str]:
        """The reasons in one of those, as lines to print."""

    def panels(self) -> dict[str, list[dict[str, Any]]]:
        """Tables about the model itself, by title, for results and dashboards."""


def is_composite(model: object) -> TypeGuard[Composite]:
    """Whether the model follows the `Composite` protocol."""
    return all(hasattr(model, name) for name in ("main", "variants", "surrogates"))
