"""A model as an attack sees it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from robustlab.attacks.core.checks import is_right
from robustlab.attacks.core.losses import Loss, likeliest_wrong, margin, score_of, without

ROUNDING = 1e-4
"""A lead of this share of a logit's size could be undone by rounding error, as in another batch or on a fused copy."""


@dataclass
class Ledger:
    """What an attack cost and what it met, counted in images.

    Attributes:
        notes: What was noticed about the model.
        doubts: Reasons to think that a stronger attack would break more.
        broken: By the name of the way into the model, for a model that hides its gradients.
        queried: The images that only a gradient-free search broke.
        reduced: Whether any search was guided in bf16.
    """

    forward: int = 0
    backward: int = 0
    notes: set[str] = field(default_factory=set)
    doubts: set[str] = field(default_factory=set)
    broken: Counter[str] = field(default_factory=Counter)
    queried: int = 0
    reduced: bool = False


Scores = Callable[[Tensor], tuple[Tensor, Tensor]]
"""Maps images to (class scores to climb, logits to judge by)."""


@dataclass(frozen=True)
class Reading:
    """Per image: the loss, whether the model is wrong, whether by more than rounding error could undo, and how far its
    logits are from being wrong."""

    loss: Tensor
    wrong: Tensor
    beaten: Tensor
    lead: Tensor


@dataclass(frozen=True)
class Victim:
    """A way into a model, and the rules for attacking it.

    Attributes:
        scores: The way in.
        stops: Whether an attack may leave an image once it is misclassified. That holds only when these logits are the
            ones scored and are not random.
        draws: Passes to average, for a model that is random.
        others: Further surrogates of the same model, for attacks that combine them.
        suspect: Whether the scores only approximate how the model's answer changes, so that an attack should trust
            them less when it decides where to search.
        blind: Whether no gradient that leads anywhere is known.
        first: Whether this is the first way into the model that is tried. Long gradient-free searches would be much
            the same through every way, so they run only on this one.
        targeted: Whether an attack's labels are the classes to reach, rather than the ones to leave. Each loss is then
            reversed, and "wrong" means that the model gives that class.
        exact: If `scores` works in bf16, the same way in fp32. Only that can tell that an image is beaten.
        error: How far a lead in `scores` may then be from the exact one.
        near: An ascent in bf16 that ends with a smaller lead than this, either way, is made again in fp32.
        batch_size: The most images in one pass, for an attack that is given several batches at once.
    """

    scores: Scores
    stops: bool = True
    draws: int = 1
    ledger: Ledger = field(default_factory=Ledger)
    others: tuple["Victim", ...] = ()
    suspect: bool = False
    blind: bool = False
    first: bool = True
    targeted: bool = False
    exact: Scores | None = None
    error: float = 0
    near: float = 0
    batch_size: int | None = None

    @classmethod
    def of(cls, model: Callable[[Tensor], Tensor], stops: bool = True) -> "Victim":
        """An ordinary model, attacked through its own logits."""

        def scores(images: Tensor) -> tuple[Tensor, Tensor]:
            logits = model(images)
            return logits, logits

        return cls(scores, stops)

    def in_fp32(self) -> "Victim":
        """The same way in, at full precision."""
        return replace(self, scores=self.exact, exact=None, error=0, near=0) if self.exact else self

    def __call__(self, images: Tensor) -> tuple[Tensor, Tensor]:
        self.ledger.forward += len(images) * self.draws
        scores, logits = self.scores(images)
        return scores.float(), logits.detach().float()

    def value(self, loss: Loss, scores: Tensor, labels: Tensor, target: Tensor | None = None) -> Tensor:
        """What an attack climbs, for each image."""
        return -loss(scores, labels, None) if self.targeted else loss(scores, labels, target)

    def rivals(self, scores: Tensor, labels: Tensor, count: int) -> Tensor:
        """The classes to try to reach, as image x rank: the likeliest wrong ones, or a targeted attack's one."""
        return labels[:, None] if self.targeted else likeliest_wrong(scores, labels, count)

    def read(self, images: Tensor, labels: Tensor, loss: Loss, target: Tensor | None = None) -> Reading:
        """The loss at `images`, which can be differentiated, and how the model fares there."""
        scores, logits = self(images)
        value = self.value(loss, scores, labels, target)
        for _ in range(self.draws - 1):
            more_scores, more_logits = self.scores(images)
            value, logits = value + self.value(loss, more_scores, labels, target), logits + more_logits.detach()
        own, rival = score_of(logits, labels), without(logits, labels).amax(1)
        rounding = ROUNDING * own.abs().clamp_min(0.1)
        lead = own - rival
        if self.targeted:
            return Reading(value / self.draws, is_right(logits, labels), lead > rounding, -lead)
        clear = ~(-lead <= rounding)  # written so that NaN counts as beaten
        return Reading(value / self.draws, clear | (logits.argmax(1) != labels), clear, lead)

    @torch.no_grad()
    def error_rate(self, images: Tensor, labels: Tensor, draws: int) -> Tensor:
        """How often a random model errs on each image in `draws` new passes, plus a trifle that grows with the loss."""
        self.ledger.forward += len(images) * draws
        total = torch.zeros(len(images), device=images.device)
        for scores, logits in (self.scores(images) for _ in range(draws)):
            nearness = (self.value(margin, scores.float(), labels).nan_to_num() / 100).atan() / 2 + 1
            total += (is_right(logits, labels) == self.targeted) + nearness / (4 * draws)
        return total / draws

    def gradient(self, loss: Tensor, variables: Tensor, again: bool = False) -> Tensor:
        """Of the summed loss; zero where the model gives none. With `again`, the pass can be differentiated again."""
        self.ledger.backward += len(loss) * self.draws
        if not loss.requires_grad:
            return torch.zeros_like(variables)
        return torch.autograd.grad(loss.sum(), variables, retain_graph=again, materialize_grads=True)[0].nan_to_num()
