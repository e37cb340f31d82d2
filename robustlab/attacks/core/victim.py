"""A model as an attack sees it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from robustlab.attacks.core.losses import Loss, score_of, without


@dataclass
class Ledger:
    """What an attack cost, counted in images, and the signs of masked gradients that it met."""

    forward: int = 0
    backward: int = 0
    notes: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Reading:
    """Per image: the loss, whether the model is wrong, and whether by more than rounding error could undo."""

    loss: Tensor
    wrong: Tensor
    beaten: Tensor


@dataclass(frozen=True)
class Victim:
    """Attributes:
    scores: Maps images to (class scores to climb, logits to judge by).
    stops: Whether an attack may leave an image once it is misclassified. That holds only when these logits are the
        ones scored and are not random.
    draws: Passes to average, for a model that is random.
    others: Further surrogates of the same model, for attacks that combine them.
    """

    scores: Callable[[Tensor], tuple[Tensor, Tensor]]
    stops: bool = True
    draws: int = 1
    ledger: Ledger = field(default_factory=Ledger)
    others: tuple["Victim", ...] = ()

    @classmethod
    def of(cls, model: Callable[[Tensor], Tensor], stops: bool = True) -> "Victim":
        def scores(images: Tensor) -> tuple[Tensor, Tensor]:
            logits = model(images)
            return logits, logits

        return cls(scores, stops)

    def __call__(self, images: Tensor) -> tuple[Tensor, Tensor]:
        self.ledger.forward += len(images) * self.draws
        scores, logits = self.scores(images)
        return scores.float(), logits.detach().float()

    def read(self, images: Tensor, labels: Tensor, loss: Loss, target: Tensor | None = None) -> Reading:
        scores, logits = self(images)
        value = loss(scores, labels, target)
        for _ in range(self.draws - 1):
            more_scores, more_logits = self.scores(images)
            value, logits = value + loss(more_scores, labels, target), logits + more_logits.detach()
        true, rival = score_of(logits, labels), without(logits, labels).amax(1)
        clear = ~(rival - true <= 1e-4 * true.abs().clamp_min(0.1))  # written so that NaN counts as beaten
        return Reading(value / self.draws, clear | (logits.argmax(1) != labels), clear)

    def gradient(self, loss: Tensor, variables: Tensor) -> Tensor:
        """Of the summed loss. Zero where the model gives none."""
        self.ledger.backward += len(loss) * self.draws
        if not loss.requires_grad:
            return torch.zeros_like(variables)
        return torch.autograd.grad(loss.sum(), variables, materialize_grads=True)[0].nan_to_num()
