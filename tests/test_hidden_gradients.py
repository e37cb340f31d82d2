"""Defences that only hide their gradients, and what is reported about a figure that may be too high."""

import copy
import csv
import json

import pytest
import torch
from torch import nn

import robustlab
from benchmarks.hidden_gradients import (
    Defended,
    accuracy,
    attack_by_hand,
    catalogue,
    noise,
    one_hot,
    quantised,
    reverse_slope,
    ripple,
)
from robustlab import cli
from robustlab.report.console import print_results
from robustlab.report.metric_names import scalars
from robustlab.report.page import save_page
from robustlab.report.saving import save_results

NAMES = list(catalogue([None] * 3, None))
UNNOTICED = {"k winners take all"}
"""Its own gradients are as good as any."""


@pytest.fixture
def few(batch):
    return batch[0][:12], batch[1][:12]


def row_of(model, batch, spec, **options):
    return robustlab.evaluate(model, batch, [spec], **options).rows[0]


def sealed(model):
    """The same function, where neither its operations nor its modules can be seen."""
    traced = torch.jit._trace.trace(copy.deepcopy(model).requires_grad_(False), torch.rand(2, 3, 32, 32))
    return lambda images: torch.from_numpy(traced.forward(torch.from_numpy(images.detach().numpy())).numpy())


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("norm", "eps"), [("linf", 24 / 255), ("l2", 3)])
def test_strong_breaks_each_defence_as_an_attack_by_hand_does_and_says_how(nets, batch, few, name, norm, eps):
    defence = catalogue(nets, batch[0])[name]()
    row = row_of(defence.model.eval(), few, f"strong:norm={norm},eps={eps}")
    assert row["clean"] > 0.6 and (row["notes"] or name in UNNOTICED)
    if row["robust"]:
        assert 100 * row["robust"] <= accuracy(defence, few[0], attack_by_hand(defence, *few, norm, eps), few[1]) + 3
    assert row["reliable"]


@pytest.mark.real_data
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("norm", "eps"), [("linf", 8 / 255), ("l2", 1)])
def test_strong_is_within_three_points_of_an_attack_by_hand_where_some_images_survive(nets, batch, name, norm, eps):
    """It needs no data, but takes too long for `make test`."""
    defence = catalogue(nets, batch[0])[name]()
    attacks = (
        robustlab.attack(defence.model.eval(), *batch, f"strong:norm={norm},eps={eps}"),
        attack_by_hand(defence, *batch, norm, eps),
    )
    ours, by_hand = (accuracy(defence, batch[0], attacked, batch[1]) for attacked in attacks)
    assert ours <= by_hand + 3


def test_an_ordinary_model_gets_no_note_and_no_doubt(model, few):
    results = robustlab.evaluate(model, few, ["strong:eps=2/255", "pgd:eps=4/255", "square:eps=2/255,queries=9"])
    assert results.notes == [] and all(row["reliable"] and row["robust"] for row in results.rows)


def test_pgd_sees_behind_a_sigmoid(model, batch):
    """Two large logits both give 1, and such a tie can go to the label, so one more image may survive."""
    hidden = Defended(lambda images, net: net(images).sigmoid(), model)
    rows = [row_of(each, batch, "pgd:eps=8/255") for each in (hidden, model)]
    assert rows[0]["robust"] <= rows[1]["robust"] + 0.025 and "through its inner logits" in " ".join(rows[0]["notes"])


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.flip(1),
        lambda x: x.mean(1, True).expand_as(x),
        lambda x: nn.functional.avg_pool2d(x, 2),
    ],
)
def test_colours_and_sizes_may_change_outside_torch(model, batch, change):
    inside = Defended(lambda images, net: net(change(images)), model)
    outside = Defended(lambda images, net: net(change(torch.tensor(images.numpy()))), model)
    images = nn.functional.interpolate(batch[0], 32 * 32 // change(batch[0]).shape[2])
    data = images, inside(images).argmax(1)
    assert (
        row_of(outside, data, "strong:eps=16/255")["robust"]
        <= row_of(inside, data, "strong:eps=16/255")["robust"] + 0.03
    )


def test_saturated_activations_are_seen_through(model, batch):
    """An output code, as in the error-correcting defence that Tramer et al. broke."""
    codes = torch.eye(12) * 2 - 1
    hidden = Defended(lambda x, net: (50 * ((z := net(x)) - z.topk(2).values.mean(1, True))).tanh() @ codes, model)
    binary = Defended(
        lambda x, net: net(sum((400 * (x - level)).sigmoid() for level in torch.arange(0.05, 1, 0.1)) / 10), model
    )
    for defended in hidden, binary:
        row = row_of(defended, batch, "pgd:eps=24/255")
        assert row["clean"] > 0.7 and row["robust"] == 0 and "saturates" in " ".join(row["notes"])


def test_a_model_with_no_way_in_is_searched_by_its_scores_or_its_answers(model, few):
    scores, six = sealed(model), (few[0][:6], few[1][:6])
    assert (
        row_of(Defended(scores), six, "strong:eps=10/255")["robust"]
        <= row_of(model, six, "strong:eps=10/255")["robust"]
    )
    assert row_of(Defended(lambda images: one_hot(scores(images))), six, "strong:eps=24/255")["robust"] == 0


def test_the_users_surrogate_is_searched_and_the_model_judges(model, batch):
    scores = sealed(model)
    hidden = Defended(lambda images: one_hot(scores(images)))
    alone, helped = (row_of(hidden, batch, "pgd:eps=6/255", surrogate=given) for given in (None, model.train()))
    assert not alone["reliable"] and helped["reliable"] and "through your surrogate" in " ".join(helped["notes"])
    assert helped["robust"] == row_of(model, batch, "pgd:eps=6/255")["robust"] < alone["robust"] and model.training
    useless = nn.Sequential(nn.Flatten(), nn.Linear(3072, 12))
    assert row_of(hidden, batch, "pgd:eps=6/255", surrogate=useless)["robust"] > helped["robust"] + 0.3


@pytest.mark.parametrize("kind", ["quantised", "no running statistics"])
def test_a_model_that_depends_on_its_batch_has_one_figure_and_a_note(model, few, kind):
    for norm in (part for part in model.modules() if isinstance(part, nn.BatchNorm2d) and kind != "quantised"):
        norm.running_mean = norm.running_var = None
    model = quantised(model) if kind == "quantised" else model
    rows = [row_of(model, few, "pgd:eps=3/255,steps=5", batch_size=size) for size in (1, 8, 40)]
    assert len({row["robust"] for row in rows}) == 1 and all(
        "depends on its batch" in " ".join(r["notes"]) for r in rows
    )
    attacked = robustlab.attack(model, *few, "pgd:eps=3/255,steps=5")
    for size in 1, 8, 40:
        right = torch.cat([model(part) for part in attacked.split(size)]).argmax(1) == few[1]
        assert rows[0]["robust"] <= int(right.sum()) / 12


def test_a_random_model_is_judged_by_one_draw(model, batch):
    noisy = Defended(lambda images, net: net(noise(images, 0.5)), model)
    results = robustlab.evaluate(noisy, batch, ["pgd:eps=0.00001,steps=1", "fgsm:eps=0.00001"])
    assert 0.2 < results.rows[0]["clean"] < 0.9
    assert {row[figure] for row in (*results.rows, *results.worst_case) for figure in ("clean", "robust")} == {
        results.rows[0]["clean"]
    }


def test_no_worst_case_is_claimed_from_a_weak_attack(model, few, tmp_path, capsys):
    for spec, claimed in ("fgsm:eps=4/255", False), ("strong:eps=4/255", True):
        results = robustlab.evaluate(model, few, [spec])
        save_page(results, tmp_path, "title")
        print_results(results)
        assert ("worst case" in (tmp_path / "report.html").read_text().lower()) == claimed
        assert ("Worst case" in capsys.readouterr().out) == claimed
        assert {(row["adaptive"], row["reliable"]) for row in results.worst_case} == {(claimed, claimed)}
        assert any(name.startswith("worst-case") for name in scalars(results)) == claimed


def test_the_standard_battery_sees_through_a_reversed_slope(model, few):
    rows = robustlab.evaluate(Defended(lambda images, net: reverse_slope(net(images)), model), few).rows
    assert {row["attack"]: row["robust"] for row in rows}["pgd-32"] == 0


@pytest.mark.parametrize("threat", ["main", "adaptive"])
def test_a_rise_with_eps_is_doubted_wherever_the_figure_goes(model, few, tmp_path, capsys, threat):
    hidden = Defended(lambda images, net: net(ripple(images)), model)
    results = robustlab.evaluate(
        hidden, few, [{"id": "high", "attack": "fgsm:eps=17/255", "threat": threat}, "strong:eps=16/255"]
    )
    high, low = results.rows
    assert high["robust"] > low["robust"] and (high["reliable"], low["reliable"]) == (False, True)
    results.about |= {"data": {"name": "signs", "synthetic": True, "sha256": "0"}, "checkpoint": {"sha256": "0"}}
    save_results(results, tmp_path)
    save_page(results, tmp_path, "title")
    print_results(results)
    assert "Not reliable, may be too high: main: Accuracy rises with eps" in capsys.readouterr().out
    saved = next(csv.DictReader((tmp_path / "results.csv").open()))
    assert saved["reliable"] == "False" and "rises with eps" in saved["notes"]
    assert json.loads((tmp_path / "results.json").read_text())["rows"][0]["reliable"] is False
    assert "<td>NO</td>" in (page := (tmp_path / "report.html").read_text()) and "rises with eps" in page
    assert scalars(results)[f"{threat}/high/main/reliable"] == 0
    cli.main(["compare", str(tmp_path), "--format=csv"])
    assert ["not reliable" in line for line in capsys.readouterr().out.splitlines()[1:]] == [True, False]


def test_two_black_box_rows_are_no_sign_of_anything(model, batch):
    results = robustlab.evaluate(model, batch, ["square:eps=12/255,queries=2", "square:eps=12/255,queries=200"])
    assert results.rows[0]["robust"] > results.rows[1]["robust"] + 0.1 and results.notes == []
