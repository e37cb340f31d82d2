"""A model made ready to attack: the layer between the attacks and everything that calls them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn

from robustlab.attacks.core.accelerate import accelerate, channels_last
from robustlab.attacks.core.ascent import ascend
from robustlab.attacks.core.batches import batched
from robustlab.attacks.core.checks import check_output
from robustlab.attacks.core.reduced import reduced
from robustlab.attacks.core.spaces import Norm, ball, size_of
from robustlab.attacks.core.spec import Spec, parse, require_full_strength
from robustlab.attacks.core.steps import CosineSteps
from robustlab.attacks.core.victim import Ledger, Victim
from robustlab.attacks.judge import Judge
from robustlab.attacks.norms.abstention import through_abstention
from robustlab.attacks.probing.precision import Reduction, reduction
from robustlab.attacks.probing.survey import Survey, Surveyor
from robustlab.attacks.probing.ways import Model
from robustlab.attacks.table import BUDGETED
from robustlab.models.pipeline import Surrogate, is_composite
from robustlab.runtime.errors import require

DRAWS = 16
"""Passes averaged in each step against a model that is random."""
CALLS = 40
"""The default budget, per image, of passes through a costly pipeline."""
POOLED = 16
"""The batches that an attack which `pools` takes at once."""
STRETCHES = 1, 1.001, 1.01
"""A nearest point lies on the boundary, where the real model may round the other way. Then it is tried further out."""

Attempt = tuple[str, Callable[[Tensor, Tensor], Tensor]]
"""The name of a way into the model, and a function from images and labels to attacked images."""


class Prepared(Judge):
    """A judge that also finds the ways into its model, and runs attacks through them.

    Attributes:
        main: A pipeline's main model.
    """

    def __init__(
        self,
        model: nn.Module,
        images: Tensor,
        labels: Tensor,
        calls: int = CALLS,
        surrogate: Model | None = None,
        batch_size: int | None = None,
    ) -> None:
        super().__init__(model, images, labels, batch_size)
        self.calls, self._surrogate = calls, surrogate
        self.costly = bool(self.pipeline and self.pipeline.costly)
        self.main = Prepared(self.pipeline.main, images, labels, batch_size=batch_size) if self.pipeline else None
        self._cores: dict[tuple[Norm, float], list[Surrogate]] = {}

    def at_once(self, spec: Spec, images: Tensor, adaptive: bool = True) -> int:
        """How many images of that size to hand to `adaptive`, or else to `full_strength`."""
        pooled = adaptive and spec.kind.pools and not (self.random or self.batch_dependent or self.costly)
        return self.batch_size(images) * (POOLED if pooled else 1)

    def victim(self, spec: Spec, ledger: Ledger) -> Victim:
        """The best single way into the model."""
        return Victim.of(self.model) if spec.kind.search == "none" else self._victims(spec, ledger)[0][1]

    def full_strength(self, spec: Spec, images: Tensor, labels: Tensor, seed: int, ledger: Ledger) -> Tensor:
        """Images to score on another model, so the attack does not stop at this one's decision boundary."""
        attacked = full_strength(spec, self.victim(spec, ledger), images := self._laid_out(spec, images), labels, seed)
        check_output(attacked, images, spec.ball, spec.text)
        return attacked.contiguous()

    def adaptive(
        self, spec: Spec, images: Tensor, labels: Tensor, right: Tensor, seed: int, ledger: Ledger
    ) -> tuple[Tensor, Tensor]:
        """Each image's worst case over every way into the model, and whether the real model is still right on it.

        Only the images that are `right` when clean are attacked. A random model has no such verdicts: all its images
        are attacked, each keeps the candidate with the highest error rate, and the caller judges that by a new draw.
        """
        if spec.kind.minimal:
            return self._nearest(spec, images, labels, right, seed, ledger)
        attacked, standing, targeted = images.clone(), right | self.random, spec.target is not None
        judge = replace(Victim.of(self.model), ledger=ledger, targeted=targeted)
        rates = torch.full(standing.shape, -1.0, device=images.device)
        for name, attempt in self._attempts(spec, seed, ledger, self.batch_size(images)):
            if not len(index := standing.nonzero()[:, 0]):
                break
            candidates = attempt(self._laid_out(spec, images[index]), labels[index]).detach().contiguous()
            check_output(candidates, images[index], spec.ball, spec.text)
            if self.random:
                rate = judge.error_rate(candidates, labels[index], 2 * DRAWS)
                better = rate > rates[index]
                broken = int((rate > 0.5).sum() - ((rate > 0.5) & (rates[index] > 0.5)).sum())
                attacked[index[better]], rates[index[better]] = candidates[better], rate[better]
                standing = rates < 1
            else:
                attacked[index], standing[index] = candidates, self.judge(candidates, labels[index], ledger) != targeted
                broken = len(index) - int(standing.sum())
            if name and broken:
                ledger.broken[name] += broken
        if self.batch_dependent and not targeted:
            standing &= self.judge(attacked, labels, ledger)
        return attacked, standing

    def worst_case(self, spec: Spec, images: Tensor, labels: Tensor, seed: int) -> Tensor:
        """The images of `adaptive`, for callers that keep no account."""
        goals = self.goals(spec, images, labels, seed)
        right = self.judge(images, goals, Ledger()) != (spec.target is not None)
        return self.adaptive(spec, images, goals, right, seed, Ledger())[0]

    def _nearest(
        self, spec: Spec, images: Tensor, labels: Tensor, right: Tensor, seed: int, ledger: Ledger
    ) -> tuple[Tensor, Tensor]:
        """`adaptive` for an attack that measures a distance: every way is tried, and the nearest success is kept."""
        require(not self.random, "a random model has no least perturbation; use strong with a list of eps")
        require(not self.costly, "this pipeline is too slow to measure distances on; use strong with a list of eps")
        attacked, sizes, index = images.clone(), torch.where(right, torch.inf, 0), right.nonzero()[:, 0]
        for _, victim in self._victims(spec, ledger) if len(index) else []:
            candidates = spec(victim, self._laid_out(spec, images[index]), labels[index], seed).detach().contiguous()
            check_output(candidates, images[index], None, spec.text)
            for stretch in STRETCHES:
                points = images[index].lerp(candidates, stretch).clamp(0, 1)
                size = size_of(points - images[index], spec.options["norm"])
                if not (nearer := (size > 0) & (size < sizes[index])).any():
                    break
                nearer &= self.judge(points, labels[index], ledger) == victim.targeted
                attacked[index[nearer]], sizes[index[nearer]] = points[nearer], size[nearer]
        return attacked, sizes.isinf()

    @cached_property
    def _fast(self) -> tuple[nn.Module, bool]:
        return (self.model, False) if self.random else accelerate(self.model, self._images, self.model.logits)

    def _laid_out(self, spec: Spec, images: Tensor) -> Tensor:
        return channels_last(images) if spec.kind.search != "none" and self._fast[1] else images.contiguous()

    @cached_property
    def _surveyor(self) -> Surveyor:
        images = channels_last(self._images) if self._fast[1] else self._images
        return Surveyor(self._fast[0], images, self.model.logits, self.random)

    @cached_property
    def _survey(self) -> Survey:
        if not self.pipeline:
            return self._surveyor.survey(self._surrogate)
        fast = self._fast[0].get_submodule("model")
        assert is_composite(fast)
        ways = [replace(way, scores=partial(_in_dtype, way, self.model.dtype)) for way in fast.surrogates()]
        return Survey([*ways, *(self._surveyor.survey(self._surrogate).ways[:1] if self._surrogate else [])])

    @cached_property
    def _reduction(self) -> Reduction | None:
        """Only a model that is plain in every way is searched in bf16."""
        plain = not (self.random or self.batch_dependent or self.costly or self._surrogate or self._survey.hidden)
        images = self._surveyor.images
        if not (plain and self.model.dtype == torch.float32) or (low := reduced(self._fast[0], images)) is None:
            return None
        if is_composite(inner := low.get_submodule("model")):
            return reduction(self._survey.ways[0].scores, [way.scores for way in inner.surrogates()], images)
        return reduction(self._survey.ways[0].scores, [replace(self._surveyor.ways, model=low).plain], images)

    def _reduction_for(self, spec: Spec) -> Reduction | None:
        """A pipeline's logits may hide how near a miss was, which only an attack that `combines` tells otherwise."""
        wanted = spec.kind.reduces and not spec.fp32 and (spec.kind.combines or not self.pipeline)
        return self._reduction if wanted and self._reduction and self._reduction.suits(spec.ball) else None

    def _victims(self, spec: Spec, ledger: Ledger) -> list[tuple[str, Victim]]:
        """Each way into the model, with its name if it is not the usual one. What was noticed goes in the ledger."""
        survey = self._survey
        ledger.notes.update(survey.notes)
        if not (survey.hidden or self.pipeline) and spec.ball and spec.kind.thorough:
            if spec.ball not in self._cores:
                self._cores[spec.ball] = self._surveyor.better_cores(*spec.ball)
            if cores := self._cores[spec.ball]:
                ledger.notes.add("The steps before the model's network give misleading gradients.")
                survey = Survey([*cores, *survey.ways], hidden=True)
        ways = survey.ways
        if survey.doubt:
            ledger.doubts.add(survey.doubt)
        if self.random:
            ledger.notes.add("The model is random; the attack averaged its gradients, and one new draw judged it.")
        if self.batch_dependent:
            ledger.notes.add("The model's answer depends on its batch; an image must be right in large and small ones.")
        if 1 in self._small_batches:
            ways = [*ways, Surrogate(partial(_one_by_one, ways[0]), ways[0].exact, "one image at a time")]
        if self.costly:
            ledger.doubts.add(f"The search had {self.calls} real passes an image; more (--calls) may break more.")
        usual = Victim(ways[0].scores, True, DRAWS if self.random else 1, ledger, (), survey.hidden, bool(survey.doubt))
        usual = replace(usual, targeted=spec.target is not None)
        victims = [
            replace(usual, scores=way.scores, stops=way.exact and not self.random, first=way is ways[0]) for way in ways
        ]
        if not survey.hidden and (low := self._reduction_for(spec)):
            victims, ledger.reduced = [low.of(victim, number) for number, victim in enumerate(victims)], True
        return [(way.name * survey.hidden, victim) for way, victim in zip(ways, victims, strict=True)]

    def _attempts(self, spec: Spec, seed: int, ledger: Ledger, size: int) -> Iterator[Attempt]:
        """If the attack `pools`, an attempt may be given many images, and passes at most `size` at a time."""

        def in_batches(attempt: Callable[..., Tensor]) -> Callable[..., Tensor]:
            return partial(batched, attempt, size) if spec.kind.pools else attempt

        if spec.kind.search == "none":
            yield "", partial(spec, Victim.of(self.model), seed=seed)
            return
        named = [(name, replace(victim, batch_size=size)) for name, victim in self._victims(spec, ledger)]
        victims = [victim for _, victim in named]
        if self.main and (spec.ball or spec.kind.search == "full"):
            stand_in = _within("pgd", spec) if spec.kind.combines else spec
            yield "", in_batches(partial(self.main.full_strength, stand_in, seed=seed, ledger=ledger))
        if (abstention := getattr(self.pipeline, "abstention", None)) and spec.kind.thorough and spec.target is None:
            assert spec.ball
            exact = [victim.in_fp32() for victim in victims]
            yield "", in_batches(partial(through_abstention, exact, abstention, norm=spec.ball[0], eps=spec.ball[1]))
        if self.costly:
            yield from (("", attempt) for attempt in self._budgeted_attempts(spec, victims, seed))
        elif self.pipeline and spec.kind.combines and not self.random:
            yield "", partial(spec, replace(victims[0], others=tuple(victims[1:])), seed=seed)
        else:
            for name, victim in named:
                attempt = partial(spec, victim, seed=seed)
                yield name, in_batches(attempt) if victim.blind else attempt

    def _budgeted_attempts(self, spec: Spec, victims: list[Victim], seed: int) -> Iterator[Callable[..., Tensor]]:
        """The whole attack on a costly pipeline's cheap stand-ins, and then `calls` real passes of search."""
        real = next(victim for victim in victims if victim.stops)
        for victim in (victim for victim in victims if not victim.stops):
            if spec.kind.combines:
                yield partial(_within("apgd", spec), victim, seed=seed, steps=50)
            else:
                yield partial(spec, replace(victim, stops=spec.kind.search == "boundary"), seed=seed)
        if spec.ball:
            options = {"norm": spec.ball[0], "eps": spec.ball[1], "calls": self.calls}
            yield partial(replace(spec, kind=BUDGETED, options=options), real, seed=seed)
        elif "steps" in spec.options:
            limits: dict[str, Any] = {"steps": self.calls, "searches": 1, "search": "gradient"}
            limits["candidates"] = max(self.calls // 4, 1)
            yield partial(spec, real, seed=seed, **{key: limits[key] for key in limits.keys() & spec.options})


def full_strength(spec: Spec, victim: Victim, images: Tensor, labels: Tensor, seed: int) -> Tensor:
    """Run the attack's whole budget. One that stops at the decision boundary gets 100 further steps from there."""
    if spec.kind.search != "boundary":
        return spec(replace(victim, stops=False), images, labels, seed)
    require_full_strength(spec)
    assert spec.ball
    space, rule = ball(images, spec.ball[1], spec.ball[0]), CosineSteps(100, spec.ball[1] / 2)
    start = space.project(spec(victim, images, labels, seed))
    return ascend(replace(victim, stops=False), space, labels, start, rule).points


def _within(name: str, spec: Spec) -> Spec:
    assert spec.ball
    return replace(parse(f"{name}:norm={spec.ball[0]},eps={spec.ball[1]}"), target=spec.target, fp32=spec.fp32)


def _in_dtype(way: Surrogate, dtype: torch.dtype, images: Tensor) -> tuple[Tensor, Tensor]:
    return way.scores(images.to(dtype))


def _one_by_one(way: Surrogate, images: Tensor) -> tuple[Tensor, Tensor]:
    scores, logits = zip(*map(way.scores, images.split(1)), strict=True)
    return torch.cat(scores), torch.cat(logits)
