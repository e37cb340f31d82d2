"""One table holds every attack to the same promises."""

import copy
import random

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

import robustlab
from robustlab.attacks.core.spec import parse
from robustlab.attacks.corruptions import TABLE as CORRUPTIONS
from robustlab.attacks.table import ATTACKS
from robustlab.attacks.unforeseen import jpeg

EPS = 8 / 255


def within(norm, eps):
    return lambda images, attacked: (attacked - images).flatten(1).norm(norm, dim=1).max() <= eps + 1e-5


def pixels(count):
    return lambda images, attacked: (attacked != images).any(1).flatten(1).sum(1).max() <= count


def between(low, high):
    """Each pixel lies between two functions of the image, apart from rounding to 8 bits."""
    return lambda images, attacked: (
        (attacked >= low(images).clamp(0, 1) - LEVEL) & (attacked <= high(images) + LEVEL)
    ).all()


def brightens(most):
    return between(lambda images: images, lambda images: images + most)


def fogged(eps):
    """Fog of thickness 0 to 1 is added, and the sum divided by the channel's greatest value plus eps."""

    def at(thickness):
        return lambda images: (images + eps * thickness) / (images.amax((2, 3), keepdim=True) + eps).clamp_min(1e-12)

    return between(at(0), at(1))


def warped(eps):
    """Each pixel is a mix of those within eps of it, where the outside is black."""
    reach = int(eps) + 1

    def most(images):
        return F.max_pool2d(F.pad(images, [reach] * 4), 2 * reach + 1, 1)

    return between(lambda images: -most(-images), most)


def in_jpeg(eps):
    """Each luma coefficient moves by eps half quanta at most. Clipping and rounding add a little to their norm."""
    quanta = jpeg._bases()[0].square().sum().sqrt()

    def budget(images, attacked):
        luma = ((attacked - images) * (jpeg.TO_YCBCR[0].view(3, 1, 1) if images.shape[1] == 3 else 1)).sum(1, True)
        return F.avg_pool2d(luma.square(), 8).sqrt().max() <= eps * quanta / 8 + 4 * LEVEL

    return budget


def corrupts(images, attacked):
    """A corruption has no radius. It gives 8-bit images, each of which is still most like the one that it came from."""
    shapes = [
        F.normalize((small := F.avg_pool2d(x, 4)).flatten(1) - small.mean((1, 2, 3))[:, None])
        for x in (images, attacked)
    ]
    likeness = shapes[1] @ shapes[0].T
    return (
        (255 * attacked).round() - 255 * attacked
    ).abs().max() < 1e-3 and likeness.diag().mean() > likeness.mean() + 0.2


LEVEL = 0.51 / 255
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
    ("relative-pgd:eps=0.2,steps=3", LINF, True),
    ("apgd:eps=8/255,steps=8", LINF, True),
    ("apgd:eps=0.5,norm=l2,steps=8,targets=2", L2, True),
    ("cw:eps=0.5,steps=8,searches=2", L2, False),
    ("cw:eps=8/255,norm=linf,steps=4", LINF, True),
    ("square:eps=8/255,queries=20", LINF, True),
    ("square:eps=0.5,norm=l2,queries=20", L2, True),
    ("fab:eps=32/255,steps=8,targets=2", within(torch.inf, 32 / 255), False),
    ("fab:eps=4,norm=l2,steps=8,targets=2", within(2, 4), False),
    ("rays:eps=8/255,queries=60", LINF, False),
    ("rays:eps=0.5,norm=l2,queries=60", L2, False),
    ("pgd:eps=6,norm=l1,steps=4", within(1, 6.001), True),
    ("pgd:eps=8/255,steps=4,target=next", LINF, True),
    ("distance:steps=4", within(torch.inf, 0.2), None),
    ("distance:norm=l0,steps=4", pixels(300), None),
    ("strong:eps=6,norm=l1", within(1, 6.001), None),
    ("strong:eps=8/255", LINF, None),
    ("strong:eps=0.5,norm=l2", L2, None),
    ("autoattack:eps=32/255", within(torch.inf, 32 / 255), True),
    ("autoattack:eps=4,norm=l2", within(2, 4), True),
    ("fog:eps=1,steps=3", fogged(1), True),
    ("snow:eps=0.25,steps=3", brightens(1), True),
    ("jpeg:eps=0.125,steps=3", in_jpeg(0.125), True),
    ("gabor:eps=20/255,steps=3", brightens(20 / 255), True),
    ("elastic:eps=1.5,steps=3", warped(1.5), True),
    ("occlusion:size=5,stride=9,steps=3", pixels(25), False),
    ("occlusion:size=7,search=gradient,candidates=3,steps=3", pixels(49), False),
    ("sticker", pixels(43), False),
    ("optimised-sticker:steps=3", pixels(43), True),
    *((f"corruption:name={name},severity=5", corrupts, None) for name in CORRUPTIONS),
    ("torchattacks.PGD:eps=8/255,steps=3", LINF, True),
    ("torchattacks.APGD:eps=8/255,steps=5", LINF, None),
    ("torchattacks.FAB:eps=8/255,steps=3", LINF, None),
    ("torchattacks.Square:eps=8/255,n_queries=10", LINF, None),
    ("torchattacks.PGDL2:eps=0.5,steps=3", L2, True),
    ("torchattacks.CW:steps=10", within(torch.inf, 10 * 0.01), False),
    ("torchattacks.DeepFool:steps=2", within(2, 4), False),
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
    assert {spec.partition(":")[0] for spec in SPECS} >= {name for name, kind in ATTACKS.items() if not kind.certifies}


@pytest.mark.parametrize(("spec", "budget", "is_random"), TABLE, ids=SPECS)
def test_contract(model, batch, spec, budget, is_random):
    images, labels = batch[0][:6].clone(), batch[1][:6]
    model.train()
    model.network[1].eval()
    model.network[0].weight.requires_grad_(False)
    weights, modes, states = copy.deepcopy(model.state_dict()), [m.training for m in model.modules()], random_states()

    attacked = robustlab.attack(model, images, labels, spec, seed=1)

    assert attacked.shape == images.shape and attacked.min() >= 0 and attacked.max() <= 1
    assert budget(images, attacked) and not budget(images, 0.999 * (1 - images.round()))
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


SHORT_NORM_ATTACKS = (
    *("fgsm:", "ifgsm:steps=3,", "pgd:steps=3,", "apgd:steps=5,", "cw:steps=3,searches=1,"),
    *("fab:steps=3,", "square:queries=9,", "rays:queries=20,"),
)
BUDGETS = {
    **{
        f"{name}norm={norm},": (1 if norm == "linf" else 8, lambda eps, order=order: within(order, eps))
        for name in (*SHORT_NORM_ATTACKS, "strong:")
        for norm, order in (("linf", torch.inf), ("l2", 2))
    },
    "fog:steps=2,": (8, fogged),
    "snow:steps=2,": (2, lambda eps: brightens(0.25 + 14 * eps)),
    "gabor:steps=2,": (1, brightens),
    "jpeg:steps=2,": (0.5, in_jpeg),
    "elastic:steps=2,": (4, warped),
}
"""By the start of a SPEC: the largest eps to try, and the budget at an eps."""


@pytest.mark.parametrize("attack", [*BUDGETS, "occlusion:steps=2,stride=5,"])
@given(
    share=st.floats(0, 1),
    shape=st.tuples(st.sampled_from([1, 3]), st.integers(8, 20), st.integers(8, 20)),
    seed=st.integers(0, 99),
)
@settings(max_examples=6)
def test_any_budget_is_kept_on_any_images(attack, share, shape, seed):
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Flatten(), nn.Linear(int(np.prod(shape)), 3))
    images = F.interpolate(1.4 * torch.rand(2, 1, 2, 2) - 0.2, shape[1:], mode="bilinear").clamp(0, 1).expand(2, *shape)
    if attack in BUDGETS:
        spec, budget = f"{attack}eps={(eps := share * BUDGETS[attack][0])}", BUDGETS[attack][1](eps)
    else:
        spec, budget = f"{attack}size={(size := 1 + int(7 * share))}", pixels(size**2)
    attacked = robustlab.attack(model, images, model(images).argmax(1), spec, seed)
    assert budget(images, attacked) and attacked.min() >= 0 and attacked.max() <= 1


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
