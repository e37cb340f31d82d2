"""Certificates are sound: against enumeration, against attacks, and against a linear model's true radius."""

import itertools
import json

import pytest
import torch
from conftest import TINY
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.special import ndtri
from scipy.stats import binom
from torch import nn

import kemlp
import robustlab
from kemlp.model.certified import CertifiedPipeline
from kemlp.model.rules import Rules
from robustlab import UserError, cli
from robustlab.attacks.patches.sticker import sticker_area
from robustlab.certificates.patch import Patch
from robustlab.certificates.smoothing import SmoothingCertificate, lower_bound
from robustlab.models.model import Model

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
RULES = {
    "permissive": [{"view": "image", "sees": name, "class": name} for name in "abc"],
    "preventative": [{"view": "image", "sees": "round", "classes": ["a", "b"]}],
}


def every_patch(image, size, shades):
    """The grey `image` with each pattern of `shades` at each place."""
    patterns = torch.tensor(list(itertools.product(shades, repeat=size * size))).view(-1, 1, size, size)
    copies = []
    for top, left in itertools.product(*(range(extent - size + 1) for extent in image.shape[1:])):
        copies.append(image.repeat(len(patterns), 1, 1, 1))
        copies[-1][..., top : top + size, left : left + size] = patterns
    return torch.cat(copies)


def tiny_pipeline(rules=RULES):
    main = Model("compact", list("abc"), (1, 8, 8), width=2)
    pipeline = kemlp.build_certified_pipeline(main, Rules(rules, list("abc")), patch=2, window=2, stride=1, width=8)
    return pipeline.eval().requires_grad_(False)


@given(st.integers(4, 40), st.integers(4, 40), st.integers(1, 40), st.integers(1, 8))
def test_some_mask_hides_the_patch_wherever_it_is(height, width, size, count):
    size = min(size, height, width)
    masks = Patch((height, width), size).covers(count)
    hidden = nn.functional.avg_pool2d(masks.float(), size, 1) > 1 - 1e-5
    assert len(masks) <= count**2 and hidden.any(0).all()


@given(st.integers(1, 6), st.integers(1, 4), st.integers(1, 9))
def test_a_patch_is_charged_for_exactly_the_windows_that_it_touches(window, stride, size):
    values = torch.rand((11 - window) // stride + 1, (9 - window) // stride + 1)
    expected = []
    for left, top in itertools.product(range(10 - size), range(12 - size)):
        mask = torch.zeros(11, 9, dtype=torch.bool)
        mask[top : top + size, left : left + size] = True
        expected.append((values * mask.unfold(0, window, stride).unfold(1, window, stride).any(3).any(2)).sum())
        assert torch.allclose(Patch((11, 9), mask=mask).totals(values, window, stride), expected[-1])
    assert torch.allclose(Patch((11, 9), size).totals(values, window, stride), torch.stack(expected))


@pytest.mark.parametrize("main_weight", [0, 0.1])
def test_no_patch_at_all_changes_a_proved_answer_of_local_sensors(main_weight):
    pipeline, images = tiny_pipeline(), torch.rand(40, 1, 8, 8)
    pipeline.sensors.last.weight *= 40
    pipeline.graph.rule_weights.uniform_(1, 3)
    pipeline.graph.main_weight.fill_(main_weight)
    pipeline.main.network[-1].weight *= 3000
    pipeline.graph.bias -= pipeline(images).mean(0) - torch.tensor([0.45, 0, -0.2])
    answers = pipeline(images).argmax(1)
    rivals = pipeline.within_reach(images, answers, pipeline.square(2))[1]
    read = pipeline._read(images)
    taken = pipeline.most_taken(read[2], read[1], pipeline.graph.by_class(), answers, pipeline.square(2))
    assert rivals.any() and (~rivals).sum() > len(images)
    for image, answer, possible, most in list(zip(images, answers, rivals, taken, strict=True))[:12]:
        attacked = torch.cat([image[None], every_patch(image, 2, (0.0, 1.0))])
        reached = (scores := pipeline(attacked)) >= scores[:, [answer]]
        assert set(reached.any(0).nonzero()[:, 0].tolist()) <= {int(answer), *possible.nonzero()[:, 0].tolist()}
        leads = (own := pipeline.graph(None, pipeline.sensors(attacked).sigmoid()))[:, [answer]] - own
        assert (leads[0] - leads.amin(0) <= most + 1e-5).all()


@pytest.mark.parametrize(("lead", "proved"), [(0, False), (1e-6, False), (0.01, True)])
def test_rounding_cannot_turn_a_tie_into_a_proof(lead, proved):
    """Every window votes for the label, and the patch can turn 9 of the 49, for both sensors."""
    pipeline, images = tiny_pipeline({"permissive": RULES["permissive"]}), torch.rand(1, 1, 8, 8)
    pipeline.sensors.last.weight.zero_()
    pipeline.sensors.last.bias.copy_(torch.tensor([50, -50, -50]))
    pipeline.graph.bias[1] = 1 - 2 * 9 / 49 - lead
    constant = nn.Sequential(nn.Flatten(), nn.Linear(64, 3)).requires_grad_(False)
    constant[1].weight.zero_()
    constant[1].bias.copy_(torch.tensor([1 + lead, 1, 0]))
    smoothing = "certify-smoothing:samples=400,eps=0.1"
    for model, spec in (pipeline, "certify-patch:size=2"), (constant, "certify-patch:size=2"), (constant, smoothing):
        assert robustlab.evaluate(model, (images, torch.tensor([0])), [spec]).rows[0]["robust"] == proved


def test_a_patch_is_assumed_to_turn_a_ready_made_sensor():
    robustlab.register("sensors", "bright")(lambda: nn.Sequential(nn.Flatten(), nn.Linear(64, 1)))
    pipeline = tiny_pipeline({"permissive": [{"view": "image", "sees": "light", "class": "a", "model": "bright"}]})
    pipeline.sensors.ready_made[0].module[1].bias.fill_(30)
    (row,) = robustlab.evaluate(pipeline, (torch.rand(2, 1, 8, 8), torch.tensor([0, 0])), ["certify-patch:size=1"]).rows
    assert (row["clean"], row["robust"]) == (1, 0)


def test_double_masking_answers_rightly_under_every_patch_where_it_says_so():
    model, images = nn.Sequential(nn.Flatten(), nn.Linear(36, 3)), torch.rand(60, 1, 6, 6)
    model[1].bias.data = -model[1].weight.data.sum(1) / 2
    defended = robustlab.certified_classifier(model, "certify-patch:size=2,masks=3", (1, 6, 6))
    with torch.no_grad():
        labels, saved = model(images).argmax(1), 0
        proved = next(
            iter(robustlab.evaluate(model, (images, labels), ["certify-patch:size=2,masks=3"]).verdicts.values())
        )
        assert 0 < proved.robust.sum() < 60 and torch.equal(proved.clean, defended(images).argmax(1) == labels)
        for image, label in zip(images[proved.robust], labels[proved.robust], strict=True):
            attacked = every_patch(image, 2, (-9.0, 9.0))
            assert (defended(attacked).argmax(1) == label).all()
            saved += int((model(attacked).argmax(1) != label).sum())
    assert saved > 100


def test_smoothing_stays_within_a_linear_models_true_radius_and_stops_early():
    model = nn.Sequential(nn.Flatten(), nn.Linear(4, 2, bias=False))
    model[1].weight.data = torch.tensor([[1.0, -1, 0, 0], [0, 0, 0, 0]])
    true = torch.linspace(-0.1, 0.7, 81)
    images = torch.stack([0.5 + true / 2**0.5, 0.5 - true / 2**0.5, true * 0, true * 0], 1).view(-1, 1, 2, 2)
    specs = [f"certify-smoothing:sigma=0.25,eps=0.405,early={early}" for early in ("true", "false")]
    results = robustlab.evaluate(model, (images, torch.zeros(81, dtype=torch.long)), specs)
    early, fixed = results.rows
    for row, verdicts in zip(results.rows, results.verdicts.values(), strict=True):
        assert (true[verdicts.robust] > 0.405).all() and verdicts.robust[true > 0.415].all()
        assert all(share <= (true > eps).float().mean() + 1e-6 for eps, share, *_ in row["certified_curve"])
        assert (row["threat"], row["model"], row["confidence"]) == ("certified", "smoothed-main", 0.999)
        assert row["abstained"] >= 1 and row["bounds"]["floor"] <= row["bounds"]["ceiling"] < row["clean"]
    assert fixed["forward_passes"] == 81 * 100_000 > 10 * early["forward_passes"]


@pytest.mark.parametrize("samples", [300, 5000, 100_000])
def test_all_the_looks_together_are_wrong_no_more_often_than_alpha(samples):
    """At the boundary, the exact chance that some look claims the radius is at most the sum over the looks."""
    settings, chance = SmoothingCertificate(samples=samples), 0.9
    errors = []
    for total, alpha in settings.looks():
        least = next(
            k for k in range(int(chance * total), total + 2) if k > total or lower_bound(k, total, alpha) > chance
        )
        errors.append(binom.sf(least - 1, total, chance))
    assert 0.0002 < sum(errors) <= settings.alpha and settings.looks()[-1][0] == samples


def test_the_smoothed_classifier_can_be_run(model, batch):
    defended = robustlab.certified_classifier(model, "certify-smoothing:sigma=0.01,eps=0.01,samples=300")
    answers = defended.explain(batch[0][:2])
    assert [each["class"] for each in answers] == [model.class_names[c] for c in model(batch[0][:2]).argmax(1)]
    assert all(
        each["certified"] and 0.01 < each["radius"] <= 0.01 * ndtri(0.001 ** (1 / 300)) + 1e-9 for each in answers
    )


@pytest.fixture(scope="module")
def certified(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certified") / "run"
    flags = [flag for flag in TINY if flag.startswith(("--data", "--trainer", "--main"))]
    flags += ["--sensors.epochs=8", "--sensors.width=32", "--sensors.batch_size=24", "--sensors.patch=3"]
    flags += ["--trainer.precision=32-true", "--evaluation.battery=null"]
    attacks = '--evaluation.attacks=["certify-patch:size=3","occlusion:size=3,search=gradient,candidates=8"]'
    cli.main(["train", "kemlp/gtsrb-certified", "--data.name=drawn-signs", *flags, attacks, f"--out={folder}"])
    return folder


def test_a_certified_run_reports_its_floor_under_its_ceiling(certified, capsys):
    proved, attacked, _ = json.loads((certified / "results.json").read_text())["rows"]
    assert (proved["model"], proved["threat"], proved["forward_passes"]) == ("pipeline", "certified", 25)
    assert 0.1 < proved["robust"] == proved["bounds"]["floor"] <= proved["bounds"]["ceiling"] == attacked["robust"]
    page = (certified / "report.html").read_text()
    assert proved["reliable"] and "Proved floor and attacked ceiling" in page and "Where each rule finds" in page
    assert "val/certified/certify-patch:size=3/pipeline/robust" in (certified / "metrics.jsonl").read_text()
    capsys.readouterr()
    cli.main(["compare", str(certified)])
    assert "certified" in capsys.readouterr().out


def test_explain_gives_the_largest_proved_patch_or_what_is_ruled_out(certified, batch, pictures, capsys):
    pipeline = robustlab.load(certified)
    answers, explained = pipeline(batch[0]).argmax(1), pipeline.explain(batch[0])
    for size in 1, 3, 5:
        verdicts = robustlab.evaluate(pipeline, (batch[0], answers), [f"certify-patch:size={size}"]).verdicts
        assert next(iter(verdicts.values())).robust.tolist() == [each["proved_patch"] >= size for each in explained]
    assert all((len(each["ruled_out"]) == 11) == (each["proved_patch"] >= 3) for each in explained)
    cli.main(["predict", str(certified), str(pictures)])
    assert "proved against any patch up to" in capsys.readouterr().out
    cli.main(
        [
            "predict",
            str(certified / "stages/main"),
            str(pictures / "stop"),
            "--certificate=certify-patch:size=2,masks=2",
        ]
    )
    assert capsys.readouterr().out.count("double masking with 4 masks") == 4


def test_a_wrong_proof_is_caught_by_the_attacks_beside_it(certified, batch, monkeypatch):
    monkeypatch.setattr(CertifiedPipeline, "most_taken", lambda *_: 0)
    specs = ["certify-patch:size=16", "occlusion:size=16,stride=8,steps=5"]
    assert not robustlab.evaluate(robustlab.load(certified), (batch[0][:8], batch[1][:8]), specs).rows[0]["reliable"]


def test_a_mask_file_is_certified_like_the_outline_that_it_shows(certified, model, batch, tmp_path):
    Image.fromarray(sticker_area((64, 64)).numpy()).save(tmp_path / "mask.png")
    for each in robustlab.load(certified), model:
        specs = [f"certify-patch:mask={tmp_path}/mask.png", "certify-patch:sticker=true"]
        from_file, published = robustlab.evaluate(each, batch, specs).rows
        assert from_file["survivors"] == published["survivors"]
    blanked = batch[0].masked_fill(sticker_area((32, 32)), 0.5)
    assert published["robust"] == pytest.approx(float((model(blanked).argmax(1) == batch[1]).float().mean()))


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("certify-patch", "give one of"),
        ("certify-patch:size=33", "does not fit"),
        ("certify-smoothing:sigma=0.1,eps=1", "prove at most 0.37"),
        ("certify-smoothing:sigma=0", "sigma must be positive"),
        ({"attack": "pgd:eps=0.1", "threat": "certified"}, "goes with certify-patch"),
    ],
)
def test_what_cannot_be_certified_is_refused(model, batch, spec, cause):
    with pytest.raises(UserError, match=cause):
        robustlab.evaluate(model, batch, [spec])


def test_no_certificate_is_given_where_the_answer_is_not_a_function_of_the_image(model, batch):
    class Changed(nn.Module):
        def __init__(self, change):
            super().__init__()
            self.model, self.change = model, change

        def forward(self, images):
            return self.model(self.change(images))

    for change, cause in (
        (lambda x: x + torch.rand_like(x) / 9, "not random"),
        (lambda x: x - x.mean(0) / 2, "its batch"),
    ):
        with pytest.raises(UserError, match=cause):
            robustlab.evaluate(Changed(change), batch, ["certify-patch:size=3"])
    with pytest.raises(UserError, match="makes no images"):
        robustlab.attack(model, *batch, "certify-patch:size=3")


def test_the_objectives_train_on_what_the_certificates_ask_about(model, batch):
    seen = []
    model.register_forward_pre_hook(lambda _, given: seen.append(given[0]))
    for objective in "gaussian", "cutout":
        robustlab.adversarial_loss(model, *batch, objective=objective)
    assert (seen[0] - batch[0]).std() == pytest.approx(0.25, abs=0.01)
    hidden = (seen[1] == 0.5).all(1).sum((1, 2))
    assert hidden.min() >= 11**2 and 11**2 < hidden.max() <= 2 * 11**2
