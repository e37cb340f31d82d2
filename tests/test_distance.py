"""Least perturbations, targeted attacks, L1, lists of eps, and what the report makes of them."""

import json
import re

import numpy as np
import pytest
import torch
from test_attack_strength import linear_problem

import robustlab
from benchmarks.hidden_gradients import Defended, one_hot
from robustlab.attacks.core.spaces import L1Ball
from robustlab.attacks.core.spec import Spec
from robustlab.data.split import Split
from robustlab.evaluation.battery import entries_of
from robustlab.evaluation.metrics import interval, interval_of
from robustlab.evaluation.runner import run_battery
from robustlab.evaluation.settings import Settings
from robustlab.report.page import save_page


def closed_form(model, images, labels, norm):
    """In L1 and L0, by moving the most effective values to their bound, one at a time."""
    logits, weight, found = model(images).detach(), model[1].weight.detach(), []
    for image, label, row in zip(images.flatten(1), labels, logits, strict=True):
        distances = []
        for rival in (rival for rival in range(len(row)) if rival != label):
            slope, lead = weight[rival] - weight[label], float(row[label] - row[rival])
            room = torch.where(slope > 0, 1 - image, image)
            spent = 0.0
            for place in (slope.abs() * (room if norm == "l0" else 1)).argsort(descending=True):
                move = min(float(room[place]), lead / float(slope[place].abs()))
                spent, lead = spent + (1 if norm == "l0" else move), lead - move * float(slope[place].abs())
                if lead < 1e-9:
                    break
            distances.append(spent)
        found.append(min(distances))
    return torch.tensor(found)


def distances_of(model, batch, spec):
    return robustlab.evaluate(model, batch, [spec]).distances["main", spec, "adaptive"]


@pytest.mark.parametrize("classes", [2, 10])
@pytest.mark.parametrize("norm", ["linf", "l2", "l1", "l0"])
def test_distance_is_within_one_percent_of_the_closed_form(norm, classes):
    model, batch, exact = linear_problem(classes, norm)
    exact = closed_form(model, *batch, norm) if norm in ("l1", "l0") else exact
    ratio = distances_of(model, batch, f"distance:norm={norm}") / exact
    leads = -model(batch[0]).topk(2).values.diff()[:, 0]
    clear = leads > 2e-3  # a success must beat rounding error, which is 1% of so small a lead
    assert ratio.min() > 0.9999 and ratio[clear].max() < 1.01 and clear.sum() > 45


def test_a_distance_row_has_its_median_and_a_curve_that_agrees_with_strong(model, batch, tmp_path):
    labels = batch[1].clone()
    labels[0] += 1
    results = robustlab.evaluate(model, (batch[0], labels), ["distance", "strong:eps=2/255,4/255,6/255"])
    row, distances = results.rows[0], results.distances["main", "distance", "adaptive"]
    assert distances[0] == 0 and row["median_distance"] == pytest.approx(np.median(distances))
    assert row["median_interval"][0] < row["median_distance"] < row["median_interval"][1] and row["reliable"]
    assert row["curve"][0][:2] == [0, row["clean"]] and row["curve"][-1][1] == 0 == row["robust"]
    assert all(low <= accuracy <= high for _, accuracy, low, high in row["curve"])
    for point in results.rows[1:]:
        assert (distances > point["eps"]).float().mean().item() == pytest.approx(point["robust"], abs=0.021)
    save_page(results, tmp_path, "title")
    assert {path.name for path in tmp_path.glob("*.pdf")} == {
        "accuracy-against-eps.pdf",
        "accuracy-against-linf-distance.pdf",
    }
    assert json.dumps(results.plain(), allow_nan=False) and "median distance" in (tmp_path / "report.html").read_text()


def test_a_point_that_rounding_puts_just_inside_the_boundary_still_gives_a_distance(model, batch, monkeypatch):
    expected, search = distances_of(model, batch, "distance:norm=l2"), Spec.__call__

    def just_short(spec, victim, images, *rest, **options):
        return images.lerp(search(spec, victim, images, *rest, **options), 0.995)

    monkeypatch.setattr(Spec, "__call__", just_short)
    assert torch.allclose(distances_of(model, batch, "distance:norm=l2"), expected, rtol=0.01)


def test_distance_sees_through_a_defence_and_refuses_a_random_model(model, batch):
    hidden = Defended(lambda images, net: one_hot(net(images)), model)
    ours, plain = (distances_of(each, batch, "distance:norm=l2") for each in (hidden, model))
    assert torch.allclose(ours, plain, rtol=0.05)
    with pytest.raises(robustlab.UserError, match="random model"):
        distances_of(Defended(lambda images, net: net(images + torch.randn_like(images) / 9), model), batch, "distance")


def test_strong_finds_the_linear_optimum_in_l1():
    model, batch, _ = linear_problem(10, "l1")
    exact = closed_form(model, *batch, "l1")
    spec = f"strong:norm=l1,eps={exact.median()}"
    survived = robustlab.evaluate(model, batch, [spec]).verdicts["main", spec, "adaptive"].robust
    clear = (exact / exact.median() - 1).abs() > 0.05
    assert torch.equal(survived[clear], (exact > exact.median())[clear])


def test_the_l1_projection_is_the_nearest_point_of_the_ball():
    space, point = L1Ball(torch.rand(1, 1, 4, 4), 1.5), 3 * torch.rand(1, 1, 4, 4) - 1
    projected, others = space.project(point), space.project(3 * torch.rand(500, 1, 4, 4) - 1)
    assert (projected - space.images).abs().sum() == pytest.approx(1.5, abs=1e-4)
    assert ((point - projected) * (others - projected)).sum((1, 2, 3)).max() < 1e-3


@pytest.mark.parametrize("attack", ["pgd:", "apgd:steps=30,", "strong:"])
def test_a_targeted_attack_reaches_the_targets_that_are_within_reach(attack):
    model, (images, labels), distances = linear_problem(2, "linf")
    row = robustlab.evaluate(model, (images, labels), [f"{attack}eps={distances.median() * 1.001},target=1"]).rows[0]
    assert row["success_rate"] == pytest.approx(
        (distances <= distances.median())[labels == 0].float().mean().item(), abs=0.04
    )


@pytest.mark.parametrize("target", ["next", "random", "least-likely", "speed limit 50", "2"])
def test_the_success_rate_counts_the_images_that_end_at_their_target(model, batch, target):
    spec = f"strong:eps=0.25,target={target}"
    results, answers = robustlab.evaluate(model, batch, [spec]), model(robustlab.attack(model, *batch, spec)).argmax(1)
    expected = {"next": (batch[1] + 1) % 12, "speed limit 50": model.class_names.index("Speed limit 50"), "2": 2}
    expected["least-likely"] = model(batch[0]).argmin(1)
    assert results.rows[0]["success_rate"] > 0.9 and not any(row["adaptive"] for row in results.worst_case)
    assert (answers == expected[target] if target in expected else answers != batch[1]).float().mean() > 0.9


def test_a_weak_targeted_attack_seldom_succeeds_and_some_have_no_such_form(model, batch):
    assert robustlab.evaluate(model, batch, ["pgd:eps=2/255,target=least-likely"]).rows[0]["success_rate"] < 0.1
    for spec, cause in ("autoattack:eps=0.1,target=1", "no targeted form"), ("pgd:eps=0.1,target=12", "0 to 11"):
        with pytest.raises(robustlab.UserError, match=cause):
            robustlab.evaluate(model, batch, [spec])


@pytest.mark.parametrize("spec", ["pgd:eps=8/255,2/255, 4/255,steps=9", "pgd:eps=[2/255,4/255,8/255],steps=9"])
def test_each_eps_of_a_list_attacks_only_the_last_ones_survivors(model, batch, spec):
    together = robustlab.evaluate(model, batch, [spec], save_images=True)
    apart = robustlab.evaluate(model, batch, [f"pgd:eps={eps}/255,steps=9" for eps in (2, 4, 8)]).rows
    assert [row["attack"] for row in together.rows] == [row["attack"] for row in apart]
    assert all(ours["robust"] <= theirs["robust"] for ours, theirs in zip(together.rows, apart, strict=True))
    assert together.rows[2]["backward_passes"] < apart[2]["backward_passes"]
    right = model(together.attacked[apart[2]["attack"], "adaptive"]).argmax(1) == batch[1]
    assert torch.equal(right, together.verdicts["main", apart[2]["attack"], "adaptive"].robust)
    assert [entry.id for entry in entries_of([{"id": "a", "attack": spec}])] == ["a-2/255", "a-4/255", "a-8/255"]


def test_frames_of_one_track_count_as_fewer_images(model, batch):
    right, tracks = torch.arange(40) % 4 > 0, torch.arange(40)
    assert interval_of(right, tracks) == interval(30, 40)
    assert interval_of(right.repeat(30), tracks.repeat(30)) == pytest.approx(interval(30, 40), abs=0.01)
    assert interval_of(right.repeat(30) | True, tracks.repeat(30)) == interval(40, 40)
    frames = Split(batch[0].repeat(5, 1, 1, 1), batch[1].repeat(5), tracks=torch.arange(48).repeat(5))
    once, repeated = (
        run_battery(model, data, entries_of(["fgsm:eps=0.02"]), Settings()) for data in (Split(*batch), frames)
    )
    assert repeated.rows[0]["robust_interval"] == pytest.approx(once.rows[0]["robust_interval"], abs=0.01)


def test_every_column_of_a_report_is_explained_and_the_gallery_names_its_answers(run, study):
    for folder in run, study:
        page = (folder / "report.html").read_text()
        for table, legend in re.findall(r"<table>(.*?)</table>.*?<dl class=\"legend\">(.*?)</dl>", page, re.DOTALL):
            assert re.findall("<th>(.*?)</th>", table) == re.findall("<dt>(.*?)</dt>", legend)
        assert page.count("<table>") > 3 and "answer, attacked" in page and "<span>Stop</span>" in page
    assert len(list(study.glob("plots/*.pdf"))) == len(list(study.glob("plots/*.png"))) == 4
