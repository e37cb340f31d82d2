"""One table holds every attack to the same promises."""

import copy
import random

import numpy as np
import pytest
import torch
from torch import nn

import robustlab
from robustlab.attacks.core.spec import parse
from robustlab.attacks.corruptions import TABLE as CORRUPTIONS
from robustlab.attacks.table import ATTACKS

EPS = 8 / 255


def within(norm, eps):
    return lambda change: change.flatten(1).norm(norm, dim=1).max() <= eps + 1e-5


def pixels(count):
    return lambda change: (change != 0).any(1).flatten(1).sum(1).max() <= count


def brightens(most):
    return lambda change: change.min() >= -0.5 / 255 and change.max() <= most + 0.51 / 255


def anywhere(change):
    """The budget is on hidden variables; test_unforeseen.py checks those."""
    return True


LINF, L2 = within(torch.inf, EPS), within(2, 0.5)
# SPEC, its budget, and whether it is random
TABLE = [
    ("clean", pixels(0), False),
    ("fgsm:eps=8/255", LINF, False),
    ("fgsm:eps=0.5,norm=l2", L2, False),
    ("ifgsm:eps=8/255,steps=4", LINF, False),
    ("ifgsm:eps=0.5,norm=l2,steps=4", L2, False),
    ("pgd:eps=8/255,steps=25,restarts=2", LINF, True),
    ("pgd:eps=0.5,norm=l2,steps=4", L2, True),
    ("apgd:eps=8/255,steps=8", LINF, True),
    ("apgd:eps=0.5,norm=l2,steps=8,targets=2", L2, True),
    ("cw:eps=0.5,steps=8,searches=2", L2, False),
    ("cw:eps=8/255,norm=linf,steps=4", LINF, True),
    ("square:eps=8/255,queries=20", LINF, True),
    ("square:eps=0.5,norm=l2,queries=20", L2, True),
    ("strong:eps=8/255", LINF, None),
    ("strong:eps=0.5,norm=l2", L2, None),
    ("autoattack:eps=32/255", within(torch.inf, 32 / 255), True),
    ("autoattack:eps=4,norm=l2", within(2, 4), True),
    ("fog:eps=1,steps=3", anywhere, True),
    ("snow:eps=0.25,steps=3", brightens(1), True),
    ("jpeg:eps=0.125,steps=3", anywhere, True),
    ("gabor:eps=20/255,steps=3", brightens(20 / 255), True),
    ("elastic:eps=1.5,steps=3", anywhere, True),
    ("occlusion:size=5,stride=9,steps=3", pixels(25), False),
    ("occlusion:size=7,search=gradient,candidates=3,steps=3", pixels(49), False),
    ("sticker", pixels(43), False),
    ("optimised-sticker:steps=3", pixels(43), True),
    *((f"corruption:name={name},severity=5", anywhere, None) for name in CORRUPTIONS),
    ("torchattacks.PGD:eps=8/255,steps=3", LINF, True),
    ("torchattacks.APGD:eps=8/255,steps=5", LINF, None),
    ("torchattacks.FAB:eps=8/255,steps=3", LINF, None),
    ("torchattacks.Square:eps=8/255,n_queries=10", LINF, None),
    ("torchattacks.PGDL2:eps=0.5,steps=3", L2, True),
    ("torchattacks.CW:steps=10", anywhere, False),
    ("torchattacks.DeepFool:steps=2", anywhere, False),
]
SPECS = [spec for spec, *_ in TABLE]


def random_states():
    return (
        torch.get_rng_state().tolist(),
        np.random.get_state()[1].tolist(),
        np.random.get_state()[2],
        random.getstate(),
    )


def test_the_table_has_every_attack():
    assert {spec.partition(":")[0] for spec in SPECS} >= set(ATTACKS)


@pytest.mark.parametrize(("spec", "budget", "is_random"), TABLE, ids=SPECS)
def test_contract(model, batch, spec, budget, is_random):
    images, labels = batch[0][:6].clone(), batch[1][:6]
    model.train()
    model.network[1].eval()
    model.network[0].weight.requires_grad_(False)
    weights, modes, states = copy.deepcopy(model.state_dict()), [m.training for m in model.modules()], random_states()

    attacked = robustlab.attack(model, images, labels, spec, seed=1)

    assert attacked.shape == images.shape and attacked.min() >= 0 and attacked.max() <= 1
    assert budget(attacked - images)
    assert spec == "clean" or "FAB" in spec or "Square" in spec or not torch.equal(attacked, images)
    assert torch.equal(images, batch[0][:6])
    assert random_states() == states
    assert [module.training for module in model.modules()] == modes
    assert all(torch.equal(value, weights[name]) for name, value in model.state_dict().items())
    assert all(weight.grad is None for weight in model.parameters())
    assert [weight.requires_grad for weight in model.parameters()][:2] == [False, True]

    assert torch.equal(robustlab.attack(model, images, labels, spec, seed=1), attacked)
    if is_random is not None:
        assert torch.equal(robustlab.attack(model, images, labels, spec, seed=2), attacked) != is_random

    if not spec.startswith("torchattacks") and not parse(spec).kind.joint:
        parts = [robustlab.attack(model, images[part], labels[part], spec, seed=1) for part in ([5, 4], [0, 1, 2, 3])]
        apart = torch.cat([parts[1], parts[0].flip(0)])
        # Kernels round differently at other batch sizes, which can flip the sign of a gradient that is nearly zero.
        assert ((apart - attacked).abs() > 1e-3).float().mean() < 0.03
        assert torch.equal(model.eval()(apart).argmax(1), model(attacked).argmax(1))


@pytest.mark.parametrize("spec", [spec for spec in SPECS if not spec.startswith("torchattacks")])
@pytest.mark.parametrize("shape", [(1, 28, 28), (4, 19, 70)])
def test_any_size_and_channels_with_two_classes(spec, shape):
    torch.manual_seed(0)
    model, images = nn.Sequential(nn.Flatten(), nn.Linear(int(np.prod(shape)), 2)), torch.rand(2, *shape)
    attacked = robustlab.attack(model, images, model(images).argmax(1), spec)
    assert attacked.shape == images.shape and attacked.isfinite().all()


def test_a_large_input_is_attacked_in_batches(model, batch):
    sizes = []
    model.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    expected = robustlab.attack(model, *batch, "pgd:eps=2/255,steps=2")
    attacked = robustlab.attack(model, batch[0].repeat(6, 1, 1, 1), batch[1].repeat(6), "pgd:eps=2/255,steps=2")
    assert max(sizes) < len(attacked)
    assert ((attacked - expected.repeat(6, 1, 1, 1)).abs() > 1e-6).float().mean() < 0.001


def test_modes_are_restored_after_an_exception(model, batch):
    class Failing(nn.Sequential):
        def forward(self, images):
            if images.requires_grad:
                raise ZeroDivisionError
            return super().forward(images)

    failing = Failing(model).train()
    with pytest.raises(ZeroDivisionError):
        robustlab.attack(failing, *batch, "pgd:eps=8/255")
    assert all(module.training for module in failing.modules())
    assert all(weight.requires_grad for weight in failing.parameters())


def test_the_callers_autograd_context_does_not_matter(model, batch):
    expected = robustlab.attack(model, *batch, "pgd:eps=8/255,steps=3")
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
        attacked = robustlab.attack(model, batch[0].clone(), batch[1].clone(), "pgd:eps=8/255,steps=3")
    assert torch.equal(attacked, expected)


@pytest.mark.parametrize(
    ("spec", "hint"),
    [
        ("pgd:eps=8", "eps=8/255"),
        ("gabor:eps=20", "eps=20/255"),
        ("fog:eps=256", "eps=256/255"),
        ("torchattacks.PGD:eps=8", "eps=8/255"),
        ("pgd", "needs eps"),
        ("pdg:eps=0.1", "unknown attack"),
        ("pgd:eps=0.1,restart=3", "did you mean 'restarts'"),
        ("pgd:eps=0.1,steps=0", "whole number"),
        ("pgd:eps=nan", "not a number"),
        ("pgd:eps=-1/255", "negative"),
        ("pgd:eps=0.1,eps=0.2", "twice"),
        ("corruption:name=fog,severity=6", "unknown severity"),
        ("torchattacks.AutoAttack", "only 10 steps"),
        ("torchattacks.Nothing", "unknown torchattacks attack"),
    ],
)
def test_bad_specs_are_refused_with_a_hint(spec, hint):
    with pytest.raises(robustlab.UserError, match=hint):
        parse(spec)


def test_normalised_images_are_refused(model, batch):
    with pytest.raises(robustlab.UserError, match="normalise inside the model"):
        robustlab.attack(model, (batch[0] - 0.5) / 0.25, batch[1], "pgd:eps=8/255")
