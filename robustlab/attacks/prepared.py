"""A model made ready to attack: the layer between the attacks and everything that calls them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn

from robustlab.attacks.core.accelerate import accelerate, agree, channels_last
from robustlab.attacks.core.ascent import ascend
from robustlab.attacks.core.checks import check_logits, check_output, is_right
from robustlab.attacks.core.guard import random_state
from robustlab.attacks.core.spaces import Norm, ball, size_of
from robustlab.attacks.core.spec import Spec, parse, require_full_strength
from robustlab.attacks.core.steps import CosineSteps
from robustlab.attacks.core.targets import targets_for
from robustlab.attacks.core.victim import Ledger, Victim
from robustlab.attacks.norms.abstention import through_abstention
from robustlab.attacks.probing.calling import Caller
from robustlab.attacks.probing.survey import Survey, Surveyor
from robustlab.attacks.probing.ways import Model
from robustlab.attacks.table import BUDGETED
from robustlab.models.pipeline import Surrogate, is_composite
from robustlab.runtime.errors import require

PROBE = 4
"""Images that a model is tried on before it is attacked."""
DRAWS = 16
"""Passes averaged in each step against a model that is random."""
CALLS = 40
"""The default budget, per image, of passes through a costly pipeline."""
SMALL_BATCHES = 1, 8
"""A model whose answers depend on the batch is judged in batches of these sizes too."""

Attempt = tuple[str, Callable[[Tensor, Tensor], Tensor]]
"""The name of a way into the model, and a function from images and labels to attacked images."""


class Prepared:
    """Create and use it inside `isolated`. The model is tried on the first few `images`.

    Attributes:
        model: The real model, which judges every candidate.
        main: A pipeline's main model.
        random: Whether the model's answers are random.
        batch_dependent: Whether its answer on an image depends on the rest of the batch.
    """

    def __init__(
        self, model: nn.Module, images: Tensor, labels: Tensor, calls: int = CALLS, surrogate: Model | None = None
    ) -> None:
        self._images, self._labels, self._surrogate = images[:PROBE], labels[:PROBE], surrogate
        self.model, self.calls = Caller(model, self._images, self._labels), calls
        self.classes = self.model.logits.shape[1]
        self.pipeline = model if is_composite(model) else None
        self.costly = bool(self.pipeline and self.pipeline.costly)
        self.random = self._is_random()
        self.batch_dependent = not self.random and self._depends_on_batch()
        self.main = Prepared(self.pipeline.main, images, labels) if self.pipeline else None
        self._cores: dict[tuple[Norm, float], list[Surrogate]] = {}

    @torch.no_grad()
    def verdicts(self, images: Tensor, labels: Tensor, clean: bool = False) -> dict[str, Tensor]:
        """Whether each image is classified rightly, by row name: `main`, or each of a pipeline's variants."""
        rows = self.pipeline.variants(images.to(self.model.dtype)) if self.pipeline else {"main": self.model(images)}
        for logits in rows.values() if clean else []:
            check_logits(logits, labels)
        right = {name: is_right(logits, labels) for name, logits in rows.items()}
        right[next(iter(right))] &= self._right_in_small_batches(images, labels)
        return right

    @torch.no_grad()
    def judge(self, images: Tensor, labels: Tensor, ledger: Ledger) -> Tensor:
        """Whether the real model is right on each image."""
        ledger.forward += len(images)
        return is_right(self.model(images), labels) & self._right_in_small_batches(images, labels)

    @torch.no_grad()
    def goals(self, spec: Spec, images: Tensor, labels: Tensor, seed: int) -> Tensor:
        """What the methods below take as `labels`: the labels themselves, or a targeted attack's classes to reach."""
        if spec.target is None:
            return labels
        names = [str(name) for name in getattr(self.model.model, "class_names", [])]
        return targets_for(spec.target, images, labels, self.model(images), names, seed)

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
        for name, attempt in self._attempts(spec, seed, ledger):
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
            size = size_of(candidates - images[index], spec.options["norm"])
            nearer = (self.judge(candidates, labels[index], ledger) == victim.targeted) & (size < sizes[index])
            attacked[index[nearer]], sizes[index[nearer]] = candidates[nearer], size[nearer]
        return attacked, sizes.isinf()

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
        victims = (
            replace(usual, scores=way.scores, stops=way.exact and not self.random, first=way is ways[0]) for way in ways
        )
        return [(way.name * survey.hidden, victim) for way, victim in zip(ways, victims, strict=True)]

    def _attempts(self, spec: Spec, seed: int, ledger: Ledger) -> Iterator[Attempt]:
        if spec.kind.search == "none":
            yield "", partial(spec, Victim.of(self.model), seed=seed)
            return
        named = self._victims(spec, ledger)
        victims = [victim for _, victim in named]
        if self.main and (spec.ball or spec.kind.search == "full"):
            stand_in = _within("pgd", spec) if spec.kind.combines else spec
            yield "", partial(self.main.full_strength, stand_in, seed=seed, ledger=ledger)
        if (abstention := getattr(self.pipeline, "abstention", None)) and spec.kind.thorough and spec.target is None:
            assert spec.ball
            yield "", partial(through_abstention, victims, abstention, norm=spec.ball[0], eps=spec.ball[1])
        if self.costly:
            yield from (("", attempt) for attempt in self._budgeted_attempts(spec, victims, seed))
        elif self.pipeline and spec.kind.combines and not self.random:
            yield "", partial(spec, replace(victims[0], others=tuple(victims[1:])), seed=seed)
        else:
            yield from ((name, partial(spec, victim, seed=seed)) for name, victim in named)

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
    return replace(parse(f"{name}:norm={spec.ball[0]},eps={spec.ball[1]}"), target=spec.target)


def _in_dtype(way: Surrogate, dtype: torch.dtype, images: Tensor) -> tuple[Tensor, Tensor]:
    return way.scores(images.to(dtype))


def _one_by_one(way: Surrogate, images: Tensor) -> tuple[Tensor, Tensor]:
    scores, logits = zip(*map(way.scores, images.split(1)), strict=True)
    return torch.cat(scores), torch.cat(logits)
