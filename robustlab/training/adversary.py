"""Attacks as training wants them: new noise at every call, the whole budget, and no checks that wait for the device."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

import torch
from torch import Tensor, nn

from robustlab.attacks.core.accelerate import accelerate
from robustlab.attacks.core.ascent import last_point
from robustlab.attacks.core.losses import LOSSES, divergence
from robustlab.attacks.core.noise import Noise
from robustlab.attacks.core.reduced import reduced
from robustlab.attacks.core.spaces import ball
from robustlab.attacks.core.spec import Spec, parse
from robustlab.attacks.core.steps import Steps
from robustlab.attacks.core.victim import Victim
from robustlab.attacks.prepared import full_strength
from robustlab.attacks.table import ATTACKS
from robustlab.runtime.errors import require
from robustlab.runtime.text import number

Attacks = str | Sequence[str]
"""One SPEC, or several."""
Network = Callable[[Tensor], Tensor]

COPY_FROM = 256
"""On a CPU, an attack searches a faster copy of the model if its steps times its images come to this many; smaller ones
do not recover the cost. A GPU would have to wait while the copy is checked, so it is not done there."""


@dataclass
class Adversary:
    """PGD from a random start.

    Args:
        eps: In pixel units of [0, 1]; by default 8/255 in L-inf, and 0.5 in L2.
        steps: Of the attack.
        step: Their size; by default 2.5 eps / steps, and at most 0.75 eps when there are several.
        ramp: The share of training over which eps rises from zero.
        norm: Of eps and step.
    """

    eps: float | str | None = None
    steps: int = 10
    step: float | str | None = None
    ramp: float = 0.2
    norm: Literal["linf", "l2"] = "linf"

    def __post_init__(self) -> None:
        eps, most = number(self.radius), 1 if self.norm == "linf" else math.inf
        require(0 <= eps <= most, f"eps is in pixel units of [0, 1]; did you mean {eps:g}/255?")
        require(self.step is None or 0 < number(self.step) <= most, "step is in pixel units of [0, 1], such as 2/255")
        require(self.steps >= 1 and 0 <= self.ramp <= 1, "an adversary needs at least 1 step, and a ramp of 0 to 1")

    @property
    def radius(self) -> float | str:
        """`eps`, or its default."""
        return {"linf": "8/255", "l2": "0.5"}[self.norm] if self.eps is None else self.eps

    def ball(self) -> str:
        """Its norm and eps, as a SPEC's options."""
        return "norm=l2," * (self.norm == "l2") + f"eps={self.radius}"

    def spec(self) -> str:
        """The same attack as a SPEC."""
        return f"pgd:{self.ball()},steps={self.steps}" + ("" if self.step is None else f",step={self.step}")


def usual_step(eps: float, steps: int) -> float:
    """PGD's step in training, unless its SPEC gives one."""
    return eps * (1.25 if steps == 1 else min(2.5 / steps, 0.75))


_parsed = lru_cache(maxsize=64)(parse)


def specs_of(attack: Attacks) -> list[Spec]:
    """Each of the SPECs, read and checked."""
    specs = [_parsed(text) for text in ([attack] if isinstance(attack, str) else attack)]
    require(all(spec.target is None for spec in specs), "a targeted attack cannot be trained on")
    require(specs, "the list of attacks to train on is empty")
    return specs


def validation_attacks(attack: Attacks) -> list[str]:
    """What picks the best epoch of training on `attack`: 10-step PGD in each ball, and any other attack as it is."""
    specs = [spec for spec in specs_of(attack) if not spec.kind.certifies]
    return [f"pgd:norm={spec.ball[0]},eps={spec.ball[1]},steps=10" if spec.ball else spec.text for spec in specs]


def search_copy[Module: nn.Module](model: Module, images: Tensor, attack: Attacks, steps: int | None = None) -> Module:
    """What a training attack should search, while `model` is `frozen`: a copy with batch norm folded, and in bf16 where
    the processor has it, or else the model itself.

    Args:
        steps: In place of the attack's own.
    """
    specs = specs_of(attack)
    passes = len(images) * (steps or max(spec.options.get("steps", 0) for spec in specs))
    if passes < COPY_FROM or not images.is_cpu or any(weight.dtype != torch.float32 for weight in model.parameters()):
        return model
    with torch.autocast("cpu", enabled=False):
        fast: Any = accelerate(model, images[:2], model(images[:2]))[0]
        low: Any = None if any(spec.fp32 for spec in specs) else reduced(fast, images[:2])
    return fast if low is None else low


def training_images(
    model: Network, images: Tensor, labels: Tensor, attack: Attacks, strength: float = 1, clean: Tensor | None = None
) -> Tensor:
    """Attack a batch, with the model `frozen`. Several attacks share it, and each image gets one of them.

    Args:
        strength: Multiplies each attack's eps.
        clean: The model's logits on `images`. With them, `pgd` climbs the divergence from those, as TRADES asks.
    """
    specs = specs_of(attack)
    if len(specs) == 1:
        return _one_attack(model, images, labels, specs[0], strength, clean)
    attacked, shift = images.clone(), int(torch.randint(len(specs), ()))
    for first in range(min(len(specs), len(images))):
        part, spec = slice(first, None, len(specs)), specs[(first + shift) % len(specs)]
        given = None if clean is None else clean[part]
        attacked[part] = _one_attack(model, images[part], labels[part], spec, strength, given)
    return attacked


def _one_attack(
    model: Network, images: Tensor, labels: Tensor, spec: Spec, strength: float, clean: Tensor | None
) -> Tensor:
    if spec.kind.certifies:
        return spec.certificate.training_images(images)
    device, options = images.device.type, spec.options
    mixed, low = torch.is_autocast_enabled(device), torch.get_autocast_dtype(device)
    if options.get("eps") is not None:
        options = options | {"eps": options["eps"] * strength}
        spec = replace(spec, options=options, ball=spec.ball and (spec.ball[0], options["eps"]))
    if spec.kind is ATTACKS["pgd"] and options["restarts"] == 1:
        space, steps = ball(images, options["eps"], options["norm"]), options["steps"]
        rule = Steps(steps, usual_step(space.eps, steps) if options["step"] is None else options["step"])
        start = space.random(Noise(images)) if options["random_start"] else images
        loss = LOSSES[options["loss"]] if clean is None else divergence
        return last_point(Victim.of(model), space, labels, start, rule, loss, clean)

    def logits(batch: Tensor) -> Tensor:
        with torch.autocast(device, low, enabled=mixed):
            return model(batch)

    seed = int(torch.randint(1 << 31, ()))
    with torch.autocast(device, enabled=False):  # the model may round, but fog and warps are drawn in fp32
        if spec.kind.search == "boundary" and not spec.ball:
            return spec(Victim.of(logits), images, labels, seed).detach()
        return full_strength(spec, Victim.of(logits), images, labels, seed).detach()
