"""A GPU runs ahead of Python until Python asks for a value. These count such calls, which needs no GPU."""

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

import robustlab
from robustlab.attacks.core.spec import parse
from robustlab.attacks.core.victim import Victim
from robustlab.training.objectives import BatchLoss

WAITING = {"item", "tolist", "numpy", "cpu", "nonzero", "unique", "masked_select", "equal", "allclose", "bincount"}
WAITING |= {"__bool__", "__int__", "__float__", "__index__", "tensor", "new_tensor"}


class Waits(TorchFunctionMode):
    count = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        indexes = tree_leaves(args[1]) if func.__name__ in ("__getitem__", "__setitem__") else []
        self.count += func.__name__ in WAITING or any(getattr(each, "dtype", None) == torch.bool for each in indexes)
        return func(*args, **(kwargs or {}))


def waits(work, *args):
    with Waits() as mode:
        work(*args)
    return mode.count


@pytest.fixture
def unbroken(model, batch):
    """Images that no small attack breaks, so that it takes every step."""
    logits = model(batch[0])
    sure = logits.softmax(1).amax(1).topk(2).indices
    return batch[0][sure], logits[sure].argmax(1)


def test_the_count_sees_each_kind_of_wait():
    values = torch.arange(3)
    assert waits(lambda: (bool(values.any()), values[values > 0], values.tolist(), values.where(values > 0, 1))) == 3


@pytest.mark.parametrize(
    "spec",
    [
        *(f"{name}:eps=1e-4,steps=" for name in ("pgd", "apgd", "fog", "snow", "gabor", "jpeg", "elastic")),
        *("pgd:norm=l2,eps=1e-3,steps=", "pgd:norm=l1,eps=1e-2,steps=", "distance:steps="),
        *("square:eps=1e-4,queries=", "square:norm=l2,eps=1e-3,queries=", "rays:eps=1e-4,queries="),
    ],
)
def test_a_long_attack_waits_at_few_of_its_steps(model, unbroken, spec):
    short, long = (waits(parse(f"{spec}{steps}"), Victim.of(model), *unbroken, 0) for steps in (40, 104))
    assert long - short <= 64 / 8


def test_so_does_the_whole_call_with_its_verdicts_in_fp32(model, unbroken):
    short, long = (waits(robustlab.attack, model, *unbroken, f"apgd:eps=1/255,steps={steps}") for steps in (40, 104))
    assert 0 < long - short <= 64 / 8


@pytest.mark.parametrize("objective", ["pgd", "trades", "mart", "fast"])
def test_a_training_attack_never_waits(model, unbroken, objective):
    assert waits(BatchLoss("pgd:eps=8/255,steps=10", objective, 0, None, 1, 0), model, *unbroken) == 0
