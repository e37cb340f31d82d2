"""Standard AutoAttack (Croce and Hein, 2020), at its full budget."""

from functools import partial

import torch
from torch import Tensor

from robustlab.attacks.core.adapter import torchattack
from robustlab.attacks.core.losses import margin
from robustlab.attacks.core.search import Found
from robustlab.attacks.core.spaces import Norm
from robustlab.attacks.core.victim import Victim
from robustlab.attacks.norms.apgd import apgd
from robustlab.attacks.norms.square import square


def autoattack(victim: Victim, images: Tensor, labels: Tensor, seed: int, *, eps: float, norm: Norm = "linf") -> Tensor:
    """APGD-CE, targeted APGD and targeted FAB at 100 steps with up to 9 targets, then 5,000 Square queries."""
    parts = (
        partial(apgd, eps=eps, norm=norm),
        partial(apgd, eps=eps, norm=norm, targets=9),
        partial(torchattack, name="FAB", eps=eps, norm=norm.capitalize(), steps=100, multi_targeted=True),
        partial(square, eps=eps, norm=norm),
    )
    best = Found.nothing(images)
    for part in parts:
        if not len(index := best.standing(victim.stops)):
            break
        points = part(victim, images[index], labels[index], seed)
        with torch.no_grad():
            best.merge(index, Found(points, **vars(victim.read(points, labels[index], margin))))
    return best.points
