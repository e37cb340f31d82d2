"""The attack that a stage trains against."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from robustlab.attacks.core.accelerate import accelerate
from robustlab.attacks.core.ascent import last_point
from robustlab.attacks.core.losses import Loss, log_odds
from robustlab.attacks.core.noise import Noise
from robustlab.attacks.core.spaces import LinfBall
from robustlab.attacks.core.steps import Steps
from robustlab.attacks.core.victim import Victim
from robustlab.runtime.errors import require
from robustlab.runtime.text import number

LONG = 4
"""Steps from which a CPU repays folding batch norm for each batch. A GPU would have to wait for the copy's check."""


@dataclass
class Adversary:
    """L-inf PGD from a random start.

    Args:
        eps: In pixel units of [0, 1], such as 8/255.
        steps: Of the attack.
        step: Their size; by default 2.5 eps / steps, and at most 0.75 eps when there are several.
        ramp: The share of training over which eps rises from zero.
    """

    eps: float | str = "8/255"
    steps: int = 10
    step: float | str | None = None
    ramp: float = 0.2

    def __post_init__(self) -> None:
        require(0 <= number(self.eps) <= 1, f"eps is in pixel units of [0, 1]; did you mean {number(self.eps):g}/255?")
        require(self.step is None or 0 < number(self.step) <= 1, "step is in pixel units of [0, 1], such as 2/255")
        require(self.steps >= 1 and 0 <= self.ramp <= 1, "an adversary needs at least 1 step, and a ramp of 0 to 1")

    def eps_at(self, progress: float) -> float:
        return number(self.eps) * (min(progress / self.ramp, 1) if self.ramp else 1)

    def step_at(self, progress: float) -> float:
        usual = self.eps_at(progress) * (1.25 if self.steps == 1 else min(2.5 / self.steps, 0.75))
        return usual if self.step is None else number(self.step)

    def attack(
        self,
        model: Callable[[Tensor], Tensor],
        images: Tensor,
        labels: Tensor,
        progress: float = 1,
        loss: Loss = log_odds,
        target: Tensor | None = None,
    ) -> Tensor:
        """Call it with the model `frozen`."""
        if (
            self.steps >= LONG
            and isinstance(model, nn.Module)
            and images.is_cpu
            and not torch.is_autocast_enabled("cpu")
        ):
            model = accelerate(model, images[:2], model(images[:2]))[0]
        space, rule = LinfBall(images, self.eps_at(progress)), Steps(self.steps, self.step_at(progress))
        return last_point(Victim.of(model), space, labels, space.random(Noise(images)), rule, loss, target)
