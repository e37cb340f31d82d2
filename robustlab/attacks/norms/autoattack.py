"""Standard AutoAttack (Croce and Hein, 2020), at its full budget."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from robustlab.attacks.core.losses import margin
from robustlab.attacks.core.search import Found
from robustlab.attacks.core.spaces import DenseNorm
from robustlab.attacks.core.victim import Victim
from robustlab.attacks.norms.apgd import apgd
from robustlab.attacks.norms.fab import fab
from robustlab.attacks.norms.square import square


def autoattack(
    victim: Victim, images: Tensor, labels: Tensor, seed: int, *, eps: float, norm: DenseNorm = "linf"
) -> Tensor:
    """APGD-CE, targeted APGD and targeted FAB at 100 steps with up to 9 targets, then 5,000 Square queries.

    A random model gets the authors' version for such models: APGD-CE and APGD-DLR, each averaged over 20 passes.
    """
    parts = partial(apgd, targets=0), partial(apgd, targets=9), partial(fab, targets=9), partial(square, queries=5000)
    if is_random := victim.draws > 1:
        victim = replace(victim, draws=20)
    best = Found.nothing(images)
    for part in (partial(apgd, loss="ce"), partial(apgd, loss="dlr")) if is_random else parts:
        if not len(index := best.standing(victim.stops)):
            break
        points = part(victim, images[index], labels[index], seed, eps=eps, norm=norm)
        with torch.no_grad():
            found = Found(points, **vars(victim.read(points, labels[index], margin)))
        best.merge(index, found)
        if part is parts[-1] and victim.stops:
            victim.ledger.queried += int(found.beaten.sum())
    return best.points
