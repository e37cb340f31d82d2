"""Tries a model on a few images, and chooses the ways into it that an attack should take.

In the spirit of Yao et al. (2021), the choice is a small search. A way is kept if it runs, leaves the model's answers
as they were, and gives a gradient that no earlier way gave.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from torch import Tensor
from torch.nn import functional as F

from robustlab.attacks.core.accelerate import agree
from robustlab.attacks.core.ascent import ascend, last_point
from robustlab.attacks.core.guard import seeded
from robustlab.attacks.core.losses import log_odds, margin
from robustlab.attacks.core.spaces import Norm, ball
from robustlab.attacks.core.steps import CosineSteps
from robustlab.attacks.core.victim import Victim
from robustlab.attacks.probing.cores import find_cores
from robustlab.attacks.probing.watch import Watch
from robustlab.attacks.probing.ways import Model, Ways, are_probabilities
from robustlab.models.pipeline import Surrogate
from robustlab.runtime.errors import FOREIGN_FAULTS, require

ALIKE = 0.98
"""Two ways count as one if their gradients have this cosine on every image."""
FAITHFUL = 0.5
"""Inner logits are believed if they give the model's answer on this share of the images."""
NO_GRADIENT = "The model's gradients are zero and no way into it was found, so only a gradient-free search measures it."
NO_EFFECT = "An attack with no limit on its size failed to change the model's answers, so its gradients mislead."


@dataclass
class Survey:
    """What was found out about a model.

    Attributes:
        ways: In the order to try them. There is always one.
        notes: A sentence for each thing that hides the model's gradients.
        doubt: Why even these ways may leave a figure too high.
        hidden: Whether the model's own gradients are not enough.
    """

    ways: list[Surrogate]
    notes: list[str] = field(default_factory=list)
    doubt: str | None = None
    hidden: bool = False


class Surveyor:
    """Surveys `model` on `images`, for which it gave `logits`."""

    def __init__(self, model: Model, images: Tensor, logits: Tensor, is_random: bool) -> None:
        self.images, self.logits, self.answers, self.is_random = images, logits, logits.argmax(1), is_random
        self.ways = Ways(model, logits.shape[1], are_probabilities(logits), bool(logits.isinf().any()))
        self.plain = Surrogate(self.ways.plain, name="its own gradients")

    def survey(self, surrogate: Model | None = None) -> Survey:
        """The ways into the model, beginning with the user's `surrogate` if there is one."""
        obstacles, disguised, members = self._watch()
        ways, given = self.ways, []
        if surrogate:
            given = [Surrogate(partial(ways.given, surrogate), name="your surrogate")]
            shaped = surrogate(self.images).shape == self.logits.shape
            require(shaped, "the surrogate must return logits of the same shape as the model's")
            require(self._gradient(given[0]) is not None, "the surrogate passes no gradient to the images")
        own = self._gradient(self.plain)
        if not (obstacles or disguised or ways.probabilities or given) and own is not None:
            return Survey([self.plain], self._notes_on_output(False))
        found = self._distinct([*given, *self._candidates(members)], own)
        if not found:
            blind = Surrogate(ways.blind, name="a gradient-free search")
            return Survey([blind], [], NO_GRADIENT, hidden=True)
        if (
            len(found) == 1
            and own is not None
            and not (disguised or given or ways.probabilities)
            and _alike(found[0][1], own)
        ):
            return Survey([self.plain], self._notes_on_output(False))
        notes = self._notes_on_output(disguised and members > 0)
        if obstacles:
            zero = "; its own gradients are zero" if own is None else ""
            notes.append(
                f"The model {' and '.join(sorted(obstacles))}{zero}. The attack passed gradients through that."
            )
        kept = [way for way, _ in found]
        return Survey(kept, notes, None if any(map(self._breaks_freely, kept)) else NO_EFFECT, hidden=True)

    def better_cores(self, norm: Norm, eps: float) -> list[Surrogate]:
        """For a model that seems ordinary: its cores, if skipping the steps before them makes a short attack stronger.

        That finds preprocessing which has gradients, but misleading ones.
        """

        def gain(way: Surrogate) -> float:
            space = ball(self.images, eps, norm)
            with seeded(self.images.device, 0):
                points = last_point(Victim(way.scores), space, self.answers, self.images, CosineSteps(3, eps), margin)
                margins = [margin(self.ways.blind(each)[0], self.answers) for each in (points, self.images)]
            return float((margins[0] - margins[1]).sum())

        cores = [way for way, _ in self._distinct([self.plain, *self._cores()], None) if way is not self.plain]
        usual = gain(self.plain) if cores else 0
        return [way for way in cores if gain(way) > max(1.1 * usual, 0)]

    def inner_logits(self) -> Tensor | None:
        """The model's earliest logits in a new pass, if it has any."""
        watch = self._watched()
        return watch.heads.members(0) if watch else None

    def _watched(self) -> Watch | None:
        watch = Watch(images := self.images.detach().requires_grad_(), self.ways.classes)
        try:
            watch.run(self.ways.model, images)
        except FOREIGN_FAULTS:
            return None
        return watch

    def _watch(self) -> tuple[set[str], bool, int]:
        """What cuts the gradient, whether the logits are disguised afterwards, and how many sets of them there are."""
        if not (watch := self._watched()):
            self.ways = replace(self.ways, generation=0)
            return {"fails when it is asked for gradients"}, False, 0
        for generation in sorted(watch.heads.found):
            members = watch.heads.members(generation)
            assert members is not None
            for sign in 1, -1:
                if ((sign * members.mean(0)).argmax(1) == self.answers).float().mean() > FAITHFUL - self.is_random / 4:
                    self.ways = replace(self.ways, generation=generation, sign=sign)
                    return watch.obstacles, generation in watch.heads.disguised, len(members)
        return watch.obstacles, False, 0

    def _cores(self) -> Iterator[Surrogate]:
        for cores in find_cores(self.ways.model, self.images, self.ways.classes):
            kinds = ", ".join(sorted({type(module).__name__ for module in cores}))
            yield Surrogate(partial(self.ways.core, cores), name=f"its inner {kinds}, skipping what precedes it")

    def _candidates(self, members: int) -> Iterator[Surrogate]:
        if members:
            yield Surrogate(self.ways.heads, name="its inner logits")
        yield from self._cores()
        if members > 1:
            yield Surrogate(partial(self.ways.heads, vote=True), name="a softened vote of its inner logits")
        if not members:
            yield Surrogate(self.ways.mended, name="its output, with gradients mended")

    def _distinct(self, candidates: list[Surrogate], own: Tensor | None) -> list[tuple[Surrogate, Tensor]]:
        """Each candidate that has a gradient of its own, with that gradient. The model's `own` comes last."""
        kept: list[tuple[Surrogate, Tensor]] = []
        for way, gradient in [*((way, self._gradient(way)) for way in candidates), (self.plain, own)]:
            if gradient is not None and not any(_alike(gradient, other) for _, other in kept):
                kept.append((way, gradient))
        return kept

    def _gradient(self, way: Surrogate) -> Tensor | None:
        """None if the way fails, has no gradient, or changes what the model computes."""
        images = self.images.detach().requires_grad_()
        try:
            with seeded(images.device, 0):
                scores, output = way.scores(images)
                gradient = Victim(way.scores).gradient(log_odds(scores.float(), self.answers), images)
        except FOREIGN_FAULTS:
            return None
        return gradient if gradient.any() and (self.is_random or agree(output.detach(), self.logits, 1e-2)) else None

    def _breaks_freely(self, way: Surrogate) -> bool:
        """The check of Athalye et al. (2018): with no limit, a working attack breaks every image."""
        space, victim = ball(self.images, 1, "linf"), Victim(way.scores, stops=not self.is_random)
        return bool(ascend(victim, space, self.answers, self.images, CosineSteps(30, 0.1)).wrong.float().mean() > 0.5)

    def _notes_on_output(self, skipped: bool) -> list[str]:
        spread = (self.logits.amax(1) - self.logits.amin(1)).median()
        if skipped or self.ways.probabilities:
            what = "returns probabilities or votes" if self.ways.probabilities else "changes its logits afterwards"
            used = "the logits from before that" if self.ways.generation is not None else "their logarithms"
            return [f"The model {what}, which can mask gradients; the attack used {used}."]
        if not self.ways.infinite and spread > 300:
            return ["The logits are so large that softmax saturates; the attack used losses that do not."]
        return []


def _alike(first: Tensor, second: Tensor) -> bool:
    unit: Callable[[Tensor], Tensor] = lambda gradient: F.normalize(gradient.flatten(1).double(), eps=1e-300)  # noqa: E731
    return bool(((unit(first) - unit(second)).square().sum(1) < 2 * (1 - ALIKE)).all())
