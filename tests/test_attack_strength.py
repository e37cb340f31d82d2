"""Attacks against a linear model's exact optimum, against a peer, and against models that hide their gradients."""

import pytest
import torch
import torchattacks
from pyautoattack.fab_pt import FABAttack_PT
from pyautoattack.square import SquareAttack
from torch import nn

import robustlab
from robustlab.attacks.core.accelerate import accelerate
from robustlab.attacks.core.ascent import ascend
from robustlab.attacks.core.spaces import LinfBall
from robustlab.attacks.core.steps import Steps
from robustlab.attacks.core.victim import Victim


class Wrapped(nn.Module):
    def __init__(self, model, function):
        super().__init__()
        self.model, self.function = model, function

    def forward(self, images):
        return self.function(self.model, images)


def robust(model, batch, spec):
    return robustlab.evaluate(model, batch, [spec]).rows[0]["robust"]


def linear_problem(classes, norm):
    """A model, its images, and each image's exact distance from the decision boundary."""
    torch.manual_seed(classes)
    model, images = nn.Sequential(nn.Flatten(), nn.Linear(3 * 8 * 8, classes)), 0.3 + 0.4 * torch.rand(60, 3, 8, 8)
    with torch.no_grad():
        model[1].bias -= model(torch.full((1, 3, 8, 8), 0.5))[0]
        logits, weight = model(images), model[1].weight
        labels = logits.argmax(1)
        slopes = (weight[labels][:, None] - weight).norm(1 if norm == "linf" else 2, dim=2)
        distances = ((logits.amax(1, keepdim=True) - logits) / slopes).nan_to_num(torch.inf).amin(1)
    return model, (images, labels), distances


@pytest.mark.parametrize("norm", ["linf", "l2"])
@pytest.mark.parametrize(
    ("attack", "classes"),
    [
        *((name, 2) for name in ("fgsm:", "ifgsm:", "pgd:", "apgd:", "cw:searches=8,rate=0.003,", "strong:")),
        *((name, classes) for name in ("strong:", "apgd:targets=9,", "fab:") for classes in (3, 10)),
    ],
)
def test_the_linear_optimum_is_found(attack, classes, norm):
    model, batch, distances = linear_problem(classes, norm)
    eps = float(distances.median())
    spec = f"{attack}norm={norm},eps={eps}"
    survived = robustlab.evaluate(model, batch, [spec]).verdicts["main", spec, "adaptive"].robust
    clear = (distances / eps - 1).abs() > 0.05
    assert torch.equal(survived[clear], (distances > eps)[clear])


@pytest.mark.parametrize("norm", ["linf", "l2"])
def test_square_is_as_strong_as_the_reference(norm):
    model, (images, labels), distances = linear_problem(2, norm)
    eps = float(distances.median())
    reference = SquareAttack(model, norm.capitalize(), 1500, eps, resc_schedule=True, device="cpu")
    theirs = (model(reference.perturb(images, labels)).argmax(1) == labels).float().mean()
    ours = robust(model, (images, labels), f"square:norm={norm},eps={eps},queries=1500")
    assert (distances > eps).float().mean() - 0.02 <= ours <= theirs + 0.02


@pytest.mark.parametrize(("norm", "eps"), [("linf", 6 / 255), ("l2", 0.7)])
def test_fab_breaks_what_the_reference_breaks(model, batch, norm, eps):
    reference = FABAttack_PT(
        model, norm.capitalize(), n_iter=15, eps=eps, targeted=True, n_target_classes=2, device="cpu"
    )
    theirs = model(reference.perturb(*batch)).argmax(1) == batch[1]
    ours = model(robustlab.attack(model, *batch, f"fab:norm={norm},eps={eps},steps=15,targets=2")).argmax(1) == batch[1]
    assert 0.1 < theirs.float().mean() < 0.6 and (ours != theirs).sum() <= 1


def test_rays_finds_a_linear_models_optimum_from_its_answers_alone():
    model, batch, distances = linear_problem(2, "linf")
    answers = Wrapped(model, lambda model, images: (model(images) == model(images).amax(1, True)).float().detach())
    eps = float(distances.median())
    assert robust(answers, batch, f"rays:eps={eps},queries=1500") <= (distances > 0.9 * eps).float().mean()


def test_autoattack_runs_its_whole_budget_on_a_survivor():
    model, (images, labels), distances = linear_problem(3, "linf")
    row = robustlab.evaluate(model, (images[:1], labels[:1]), [f"autoattack:eps={distances[0] / 2}"]).rows[0]
    assert row["robust"] == 1 and row["backward_passes"] >= 100 + 2 * 100 + 2 * 100
    assert row["forward_passes"] - row["backward_passes"] >= 5000


def test_pgd_is_at_least_as_strong_as_torchattacks(model, batch):
    attacked = torchattacks.PGD(model, 6 / 255, 1 / 255, 20, random_start=False)(*batch)
    theirs = (model(attacked).argmax(1) == batch[1]).float().mean()
    assert 0 < robust(model, batch, "pgd:eps=6/255,step=1/255,steps=20,random_start=false") <= theirs + 1e-6


def test_dropping_cycles_gives_the_full_budgets_result():
    model, (images, labels), _ = linear_problem(10, "linf")
    victims = Victim.of(model, stops=False), Victim.of(model, stops=False)
    full, short = (
        ascend(victim, LinfBall(images, 0.01), labels, images, Steps(200, 0.002), cycles=cycles)
        for victim, cycles in zip(victims, (False, True), strict=True)
    )
    assert torch.allclose(full.loss, short.loss, atol=1e-5)
    assert victims[1].ledger.backward < victims[0].ledger.backward / 4


MASKS = {
    "logits are so large": lambda model, images: model(images) * 1000,
    "probabilities": lambda model, images: model(images).softmax(1),
    "returns probabilities": lambda model, images: (model(images) * 1000).softmax(1),
    "rounds values": lambda model, images: model((images * 255).round() / 255),
    "gradients are zero": lambda model, images: model((images * 255).to(torch.uint8) / 255),
}


@pytest.mark.parametrize("noticed", MASKS)
def test_masked_gradients_are_seen_through_and_reported(model, batch, noticed):
    batch = batch[0][:12], batch[1][:12]
    assert robust(model, batch, "strong:eps=40/255") == 0
    results = robustlab.evaluate(Wrapped(model, MASKS[noticed]), batch, ["strong:eps=40/255"])
    assert results.rows[0]["clean"] > 0.8 and results.rows[0]["robust"] == 0
    assert any(noticed in note for note in results.notes)


def test_black_box_beating_white_box_is_reported(model, batch):
    hidden = Wrapped(model, lambda model, images: model(images + 0.002 * (4000 * images).sin()))
    results = robustlab.evaluate(hidden, batch, ["pgd:eps=24/255,steps=2", "square:eps=24/255,queries=200"])
    assert any("Black-box beats white-box" in note for note in results.notes)
    assert [row["reliable"] for row in results.rows] == [False, True]


def test_gradients_are_averaged_for_a_random_model(model, batch):
    noisy = Wrapped(model, lambda model, images: model(images + 0.05 * torch.randn_like(images)))
    results = robustlab.evaluate(noisy, (batch[0][:12], batch[1][:12]), ["pgd:eps=32/255,steps=10"])
    row = results.rows[0]
    assert row["robust"] <= 0.1 and row["backward_passes"] >= 16 * 10 * 6
    assert any("random" in note for note in results.notes)


def test_torchattacks_cw_works_on_log_probabilities(model, batch):
    logs = Wrapped(model, lambda model, images: model(images).log_softmax(1))
    assert robust(logs, (batch[0][:8], batch[1][:8]), "torchattacks.CW:c=10,steps=60") <= 0.25


def test_the_fast_copy_is_used_only_when_it_is_the_same_model(model, batch):
    before = {name: (value.clone(), value.stride()) for name, value in model.state_dict().items()}
    fast, layout = accelerate(model, batch[0], model(batch[0]))
    for name, value in model.state_dict().items():
        assert torch.equal(value, before[name][0]) and value.stride() == before[name][1]
    assert layout and not any(isinstance(module, nn.BatchNorm2d) for module in fast.modules())

    class Branching(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.norm = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)
            self.norm.running_var += 3

        def forward(self, images):
            maps = self.conv(images)
            return (self.norm(maps) + maps).mean((2, 3))

    branching = Branching().eval()
    assert accelerate(branching, batch[0], branching(batch[0]))[0] is branching
