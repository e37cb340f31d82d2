"""The differentiable ways into a model. Each maps images to (scores to climb, the real model's output)."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from robustlab.attacks.probing.bridges import bridge, versions
from robustlab.attacks.probing.cores import record_calls
from robustlab.attacks.probing.watch import Watch

FLOOR = -1e4
"""Stands in for minus infinity among scores."""

Model = Callable[[Tensor], Tensor]


def are_probabilities(output: Tensor) -> bool:
    """Whether each row is at least zero and sums to one."""
    return bool((output >= 0).all() and ((output.sum(1) - 1).abs() < 1e-3).all())


def _with_gradients(images: Tensor) -> Tensor:
    """Heads are found by their gradients, so even a search that needs none gives the model images that have them."""
    return images if images.requires_grad else images.detach().requires_grad_()


@dataclass(frozen=True)
class Ways:
    """A model, and what is known about its output. Each public method is one way into it.

    Attributes:
        model: Maps images to a row of logits each.
        classes: The length of a row.
        probabilities: Whether the rows are probabilities.
        infinite: Whether they may hold minus infinity.
        generation: Which of the model's `Heads` are its real logits, if any are.
        sign: -1 if the lowest of those is the answer, as with distances.
    """

    model: Model
    classes: int
    probabilities: bool = False
    infinite: bool = False
    generation: int | None = None
    sign: int = 1

    def plain(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The model's own gradients."""
        output = self.model(images)
        return self._as_logits(output), output

    def blind(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """No gradients, for a model that has none or that fails when it is asked for them."""
        with torch.no_grad():
            return self.plain(images.detach())

    def mended(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The model's output, with gradients passed through each step that cut them."""
        output = Watch(images := _with_gradients(images), self.classes).run(self.model, images)
        return self._as_logits(output), output

    def heads(self, images: Tensor, vote: bool = False) -> tuple[Tensor, Tensor]:
        """The mean of the logits inside the model, mended likewise. With `vote`, a softened vote among them."""
        watch = Watch(images := _with_gradients(images), self.classes)
        output = watch.run(self.model, images)
        members = self._members(watch, output)
        if not vote:
            return members.mean(0), output
        temperature = members.detach().std(2, keepdim=True).clamp_min(1e-12) / 2
        return (members / temperature).log_softmax(2).logsumexp(0), output

    def core(self, cores: Collection[nn.Module], images: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of `cores` on what they are really given, with all that precedes them taken as the identity."""
        output, calls = record_calls(self.model, images, self.classes, cores)
        members, images = [], _with_gradients(images)
        with torch.enable_grad():
            for call in calls:
                watch = Watch(images, self.classes)
                members.append(self._members(watch, watch.run(call.module, bridge(images, call.given))))
            return torch.cat(members).mean(0) if members else self._as_logits(output), output

    def given(self, surrogate: Model, images: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of a surrogate that the user made."""
        return surrogate(images), self.blind(images)[1]

    def _members(self, watch: Watch, output: Tensor) -> Tensor:
        members = None if self.generation is None else watch.heads.members(self.generation)
        return self.sign * members if members is not None else versions(self._as_logits(output), watch.heads.count)

    def _as_logits(self, output: Tensor) -> Tensor:
        if self.probabilities:
            return output.clamp_min(1e-37).log()
        return output.clamp_min(FLOOR) if self.infinite else output
