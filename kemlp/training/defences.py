"""The paper's seven main models: the plain one, and six defences tuned from it."""

from dataclasses import dataclass, fields
from typing import Literal, get_args

from robustlab.runtime.errors import require
from robustlab.training.adversary import Adversary, usual_step
from robustlab.training.settings import Schedule, Training

Name = Literal["plain", "adv-4", "adv-8", "adv-16", "adv-32", "doa-5", "doa-7"]
NAMES = get_args(Name)


@dataclass
class Defence(Schedule):
    """A further stage for the main model.

    Args:
        name: `adv-8` is PGD training at 8/255, and `doa-5` is training on 5x5 occlusions. `plain` leaves the stage out.
        attack_steps: Of PGD. Each is at least 1/255.
    """

    name: Name = "plain"
    attack_steps: int = 5

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.attack_steps >= 1 and (self.epochs or self.steps), "a defence needs an epoch and an attack step")

    def training(self) -> Training:
        """As in the paper, eps rises gradually for 16 and 32."""
        kind, size = self.name.split("-")
        schedule = {field.name: getattr(self, field.name) for field in fields(Schedule)}
        if kind == "doa":
            return Training(**schedule, objective="doa", occlusion=int(size))
        eps = int(size) / 255
        step = max(usual_step(eps, self.attack_steps), 1 / 255)
        adversary = Adversary(eps, self.attack_steps, step, ramp=0.5 if int(size) > 8 else 0)
        return Training(**schedule, objective="pgd", adversary=adversary)
