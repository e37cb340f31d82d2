"""Runs any attack on any model: the layer between the attacks and everything that calls them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from robustlab.attacks.core.accelerate import accelerate, channels_last
from robustlab.attacks.core.ascent import ascend
from robustlab.attacks.core.checks import check_input, check_logits, check_output, is_right
from robustlab.attacks.core.guard import device_of, isolated
from robustlab.attacks.core.losses import log_odds, margin
from robustlab.attacks.core.spaces import ball
from robustlab.attacks.core.spec import Spec, parse
from robustlab.attacks.core.steps import CosineSteps
from robustlab.attacks.core.unmask import unmask
from robustlab.attacks.core.victim import Ledger, Victim
from robustlab.attacks.norms.square import search_squares
from robustlab.data.images import as_float
from robustlab.models.pipeline import is_composite
from robustlab.runtime.errors import require

PROBE = 4
"""Images that a model is tried on before it is attacked."""
DRAWS = 16
"""Passes averaged in each step against a model that is random."""
CALLS = 40
"""The default budget, per image, of passes through a costly pipeline."""

Attempt = Callable[[Tensor, Tensor], Tensor]


class Prepared:
    """A model made ready to attack. Create and use it inside `isolated`."""

    def __init__(self, model: nn.Module, images: Tensor, labels: Tensor, calls: int = CALLS) -> None:
        images, labels = images[:PROBE], labels[:PROBE]
        self.model, self.calls = model, calls
        self.costly = is_composite(model) and model.costly
        with torch.no_grad():
            check_logits(logits := model(images), labels)
            self.classes = logits.shape[1]
            self.random = not torch.allclose(logits, model(images), rtol=1e-5, atol=1e-6)
        fast, self._channels_last = accelerate(model, images, logits) if not self.random else (model, False)
        self.main: Prepared | None = None
        self.notes: list[str] = []
        if is_composite(fast):
            self.main, surrogates = Prepared(fast.main, images, labels), fast.surrogates()
        else:
            surrogate, self.notes = unmask(fast, self._laid_out(images), labels)
            surrogates = [surrogate]
        if self.random:
            self.notes.append(f"The model is random; each step of the attack averaged {DRAWS} passes.")
        if self.costly:
            self.notes.append(f"The adaptive search had {calls} real passes an image; more (--calls) may break more.")
        draws = DRAWS if self.random else 1
        self._victims = [Victim(way.scores, way.exact and not self.random, draws) for way in surrogates]

    def _laid_out(self, images: Tensor) -> Tensor:
        return channels_last(images) if self._channels_last else images.contiguous()

    def full_strength(self, spec: Spec, images: Tensor, labels: Tensor, seed: int, ledger: Ledger) -> Tensor:
        """Images to score on another model, so the attack does not stop at this one's decision boundary."""
        victim, images = replace(self._victims[0], ledger=ledger), self._laid_out(images)
        if spec.kind.search != "boundary":
            attacked = spec(replace(victim, stops=False), images, labels, seed)
        else:
            require_full_strength(spec)
            assert spec.ball
            space, rule = ball(images, spec.ball[1], spec.ball[0]), CosineSteps(100, spec.ball[1] / 2)
            start = space.project(spec(victim, images, labels, seed))
            attacked = ascend(replace(victim, stops=False), space, labels, start, rule, log_odds).points
        check_output(attacked, images, spec.ball, spec.text)
        return attacked.contiguous()

    def adaptive(
        self, spec: Spec, images: Tensor, labels: Tensor, right: Tensor, seed: int, ledger: Ledger
    ) -> tuple[Tensor, Tensor]:
        """Each image's worst case over every way into the model, and whether the real model is still right on it.

        Only the images that are `right` when clean are attacked.
        """
        attacked, standing = images.clone(), right.clone()
        for attempt in self._attempts(spec, seed, ledger):
            if not len(index := standing.nonzero()[:, 0]):
                break
            candidates = attempt(self._laid_out(images[index]), labels[index]).detach().contiguous()
            check_output(candidates, images[index], spec.ball, spec.text)
            attacked[index], standing[index] = candidates, self.judge(candidates, labels[index], ledger)
        ledger.notes.update(self.notes)
        return attacked, standing

    def worst_case(self, spec: Spec, images: Tensor, labels: Tensor, seed: int) -> Tensor:
        """The images of `adaptive`, for callers that keep no account."""
        return self.adaptive(spec, images, labels, self.judge(images, labels, Ledger()), seed, Ledger())[0]

    @torch.no_grad()
    def judge(self, images: Tensor, labels: Tensor, ledger: Ledger) -> Tensor:
        ledger.forward += len(images)
        return is_right(self.model(images), labels)

    def _attempts(self, spec: Spec, seed: int, ledger: Ledger) -> Iterator[Attempt]:
        victims = [replace(victim, ledger=ledger) for victim in self._victims]
        if self.main and spec.kind.search != "none" and (spec.ball or spec.kind.search == "full"):
            stand_in = (
                parse(f"pgd:norm={spec.ball[0]},eps={spec.ball[1]}") if spec.ball and spec.kind.combines else spec
            )
            yield partial(self.main.full_strength, stand_in, seed=seed, ledger=ledger)
        if self.costly:
            yield from self._thrifty_attempts(spec, victims, seed)
        elif spec.kind.combines:
            yield partial(spec, replace(victims[0], others=tuple(victims[1:])), seed=seed)
        else:
            yield from (partial(spec, victim, seed=seed) for victim in victims)

    def _thrifty_attempts(self, spec: Spec, victims: list[Victim], seed: int) -> Iterator[Attempt]:
        """The whole attack on the cheap stand-ins, then `calls` real passes of search."""
        real = next(victim for victim in victims if victim.stops)
        for victim in (victim for victim in victims if not victim.stops):
            if spec.ball and spec.kind.combines:
                yield partial(parse(f"apgd:norm={spec.ball[0]},eps={spec.ball[1]},steps=50"), victim, seed=seed)
            else:
                yield partial(spec, replace(victim, stops=spec.kind.search == "boundary"), seed=seed)
        if not spec.ball:
            limits: dict[str, Any] = {
                "steps": self.calls,
                "searches": 1,
                "search": "gradient",
                "candidates": max(self.calls // 4, 1),
            }
            if "steps" in spec.options:
                yield partial(spec, real, seed=seed, **{key: limits[key] for key in limits.keys() & spec.options})
            return
        (norm, eps), queries = spec.ball, self.calls // 4

        def search(images: Tensor, labels: Tensor) -> Tensor:
            space = ball(images, eps, norm)
            found = ascend(real, space, labels, images, CosineSteps(max(self.calls - queries - 2, 1), eps), margin)
            if len(index := found.standing(stops=True)):
                late = range(200, 200 + queries)
                found.merge(
                    index, search_squares(real, space.take(index), labels[index], seed, late, found.points[index])
                )
            return found.points

        yield search


def require_full_strength(spec: Spec) -> None:
    reason = "stops at its own model's boundary and has no eps to fill, which would flatter any other model"
    require(spec.ball or spec.kind.search != "boundary", f"attack {spec.text!r} {reason}; use the adaptive threat")


def usual_batch_size(images: Tensor, device: torch.device) -> int:
    pixels = 1024 * (2048 if device.type == "cuda" else 256)
    return max(pixels // images.shape[2:].numel(), 8)


def attack(model: nn.Module, images: Tensor, labels: Tensor, spec: str, seed: int = 0) -> Tensor:
    """Attack `model` adaptively with a SPEC such as `pgd:eps=8/255`. Images that it gets wrong come back unchanged."""
    check_input(images, labels)
    device, parsed = device_of(model, images.device), parse(spec)
    size = len(images) if parsed.kind.joint else usual_batch_size(images, device)

    def load(first: int, count: int) -> tuple[Tensor, Tensor]:
        pixels, classes = images[first : first + count].detach(), labels[first : first + count]
        return as_float(pixels.to(device)).clamp(0, 1), classes.to(device, torch.long, copy=True)

    with isolated(model, device, seed):
        target, firsts = Prepared(model, *load(0, PROBE)), range(0, len(images), size)
        return torch.cat([target.worst_case(parsed, *load(first, size), seed).to(images.device) for first in firsts])
