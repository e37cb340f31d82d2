"""A model made ready to give verdicts: always the real one, at its own precision."""

import torch
from torch import Tensor, nn

from robustlab.attacks.core.accelerate import agree
from robustlab.attacks.core.batches import batched, even_parts, usual_batch_size
from robustlab.attacks.core.checks import check_logits, is_right
from robustlab.attacks.core.guard import random_state
from robustlab.attacks.core.spec import Spec
from robustlab.attacks.core.targets import targets_for
from robustlab.attacks.core.victim import Ledger
from robustlab.attacks.probing.calling import Caller
from robustlab.attacks.probing.survey import Surveyor
from robustlab.models.pipeline import is_composite

PROBE = 4
"""Images that a model is tried on before it is attacked."""
SMALL_BATCHES = 1, 8
"""A model whose answers depend on the batch is judged in batches of these sizes too."""


class Judge:
    """Create and use it inside `isolated`. The model is tried on the first few `images`.

    Attributes:
        model: The real model, which judges every candidate.
        random: Whether the model's answers are random.
        batch_dependent: Whether its answer on an image depends on the rest of the batch.
    """

    def __init__(self, model: nn.Module, images: Tensor, labels: Tensor, batch_size: int | None = None) -> None:
        self._images, self._labels = images[:PROBE], labels[:PROBE]
        self.model = Caller(model, self._images, self._labels)
        self.classes = self.model.logits.shape[1]
        self.pipeline = model if is_composite(model) else None
        self.random = self._is_random()
        self.batch_dependent = not self.random and self._depends_on_batch()
        self._batch_size = None if self.batch_dependent else batch_size  # there the user's would change the figure

    def batch_size(self, images: Tensor) -> int:
        """The most images of that size for one pass."""
        return self._batch_size or usual_batch_size(images, self._images.device)

    @torch.no_grad()
    def verdicts(self, images: Tensor, labels: Tensor, clean: bool = False) -> dict[str, Tensor]:
        """Whether each image is classified rightly, by row name: `main`, or each of a pipeline's variants."""
        if self.pipeline:
            parts = [
                self.pipeline.variants(part.to(self.model.dtype)) for part in even_parts(images, self._most(images))
            ]
            rows = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
        else:
            rows = {"main": self._logits(images)}
        for logits in rows.values() if clean else []:
            check_logits(logits, labels)
        right = {name: is_right(logits, labels) for name, logits in rows.items()}
        right[next(iter(right))] &= self._right_in_small_batches(images, labels)
        return right

    @torch.no_grad()
    def judge(self, images: Tensor, labels: Tensor, ledger: Ledger) -> Tensor:
        """Whether the real model is right on each image."""
        ledger.forward += len(images)
        return is_right(self._logits(images), labels) & self._right_in_small_batches(images, labels)

    @torch.no_grad()
    def goals(self, spec: Spec, images: Tensor, labels: Tensor, seed: int) -> Tensor:
        """What an attack takes as `labels`: the labels themselves, or a targeted attack's classes to reach."""
        if spec.target is None:
            return labels
        names = [str(name) for name in getattr(self.model.model, "class_names", [])]
        return targets_for(spec.target, images, labels, self._logits(images), names, seed)

    def _most(self, images: Tensor) -> int:
        return len(images) if self.random or self.batch_dependent else self.batch_size(images)

    def _logits(self, images: Tensor) -> Tensor:
        # The model may write its next output to the same memory.
        return batched(lambda part: self.model(part).clone(), self._most(images), images)

    @torch.no_grad()
    def _is_random(self) -> bool:
        """Equal outputs prove little where they are votes, so those are checked by the logits behind them."""
        logits, before = self.model.logits, random_state(self._images.device)
        again, are_votes = self.model(self._images), len(logits.unique()) <= logits.numel() // 2 and not self.pipeline
        if not torch.allclose(logits, again, rtol=1e-5, atol=1e-6):  # some GPU kernels differ by less than this
            return True
        if (are_votes or not torch.equal(logits, again)) and random_state(self._images.device) != before:
            return True
        if not are_votes:
            return False
        surveyor = Surveyor(self.model, self._images, logits, is_random=True)
        first, second = surveyor.inner_logits(), surveyor.inner_logits()
        return first is not None and second is not None and not (first.shape == second.shape and agree(first, second))

    @torch.no_grad()
    def _depends_on_batch(self) -> bool:
        tolerance = max(2e-4, 4 * torch.finfo(self.model.dtype).eps)
        alone = self.model.alone if self.model.takes_one else self.model(self._images[:2])
        return not agree(alone, self.model.logits[: len(alone)], tolerance)

    @property
    def _small_batches(self) -> tuple[int, ...]:
        return SMALL_BATCHES[not self.model.takes_one :] if self.batch_dependent else ()

    def _right_in_small_batches(self, images: Tensor, labels: Tensor) -> Tensor:
        right = torch.ones_like(labels, dtype=torch.bool)
        for size in self._small_batches:
            right &= is_right(torch.cat([self.model(part) for part in images.split(size)]), labels)
        return right
