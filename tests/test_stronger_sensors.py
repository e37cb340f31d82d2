"""Sensors that read faint images, abstain, start from a backbone, or have labels of their own."""

from dataclasses import replace

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from test_callback import QUIET

import kemlp
import robustlab
from kemlp.model import building, views
from kemlp.training import sensors as training
from kemlp.training.attributes import with_attributes
from robustlab import UserError
from robustlab.data.batches import Batches
from robustlab.models.contrast import contrast_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("view", [views.detail, views.hue])
def test_a_faint_image_gives_the_same_view(batch, view):
    assert (view(batch[0]) - view(0.4 + batch[0] / 2)).abs().mean() < 0.02 * view(batch[0]).std()


def test_a_relative_attack_moves_each_image_by_its_own_contrast(model, batch):
    results = robustlab.evaluate(model, batch, ["relative-pgd:eps=0.5,steps=2"], save_images=True)
    moved = (next(iter(results.attacked.values())) - batch[0]).abs().amax((1, 2, 3))
    right = next(iter(results.verdicts.values())).clean
    assert torch.allclose(moved[right], 0.5 * contrast_of(batch[0]).flatten()[right], atol=1e-6)


def test_sensors_abstain_on_a_faint_image_and_attacks_see_them_do_so(model, batch):
    pipeline = kemlp.build_pipeline(model, "signs-detail", width=4, abstain={"border": "4/255"}).eval()
    border = torch.tensor([sensor.view == "border" for sensor in pipeline.rules.sensors])
    images = batch[0][:4] - batch[0][:4].mean()
    clear, half, faint = (0.5 + images / contrast_of(images) * level / 255 for level in (5, 3, 2))
    usual = lambda images: pipeline.sensors.of_views(images, pipeline.sensors.view_of)  # noqa: E731
    assert torch.equal(pipeline.sensors(clear), usual(clear))
    assert torch.equal(pipeline.sensors(faint)[:, ~border], usual(faint)[:, ~border])
    assert (
        pipeline.graph.contributions(pipeline.sensors(faint).sigmoid())[:, border[pipeline.graph.sensor]].abs().max()
        < 1e-6
    )
    for way in pipeline.surrogates():
        assert torch.allclose(way.scores(half)[1], pipeline(half), atol=1e-5)
    slope = torch.autograd.grad(pipeline.sensors(half.requires_grad_())[:, 0].sum(), half)[0]
    assert ((slope * (half - 0.5)).sum((1, 2, 3)) > 20).all()


def test_each_view_trains_on_its_own_attack(model, signs, monkeypatch):
    seen, attack = [], training.training_images

    def watched(implied, images, labels, specs, strength):
        seen.append((implied.args[1], specs))
        return attack(implied, images, labels, specs, strength)

    monkeypatch.setattr(training, "training_images", watched)
    own = dict.fromkeys(["detail", "hue"], "relative-pgd:eps=0.5,steps=1")
    module = kemlp.SensorTraining(
        kemlp.build_pipeline(model, "signs-detail", width=4), "fgsm:eps=0.1", view_attacks=own
    )
    pl.Trainer(accelerator="cpu", max_steps=1, **QUIET).fit(module, Batches(signs.test, 8, train=True))
    assert seen == [(["border", "content", "centre"], ("fgsm:eps=0.1",)), (["detail", "hue"], (own["hue"],))]


def test_no_rule_falls_below_the_least_weight(run, signs):
    module = kemlp.GraphTraining(robustlab.load(run), least={"border": 1.5, "content": 1.5}, l2=0.1)
    module.fit_exactly(signs.val)
    assert module.model.graph.rule_weights.min() == 1.5


def test_a_backbone_brings_its_weights_and_normalisation(model, batch, monkeypatch):
    pytest.importorskip("timm")
    published = building.from_hub("timm:test_resnet", pretrained=False)
    monkeypatch.setattr(building, "from_hub", lambda name: published)
    rules = kemlp.Rules({"permissive": [{"view": "image", "sees": "word", "class": "Stop"}]}, model.class_names)
    built = kemlp.build_pipeline(model, rules, network="timm:test_resnet")
    pipeline = kemlp.Pipeline(**built.config).eval()
    pipeline.load_state_dict(built.state_dict())
    mean, std = (torch.tensor(values).view(3, 1, 1) for values in (published.mean, published.std))
    assert torch.equal(next(pipeline.sensors.parameters()), next(published.network.parameters()))
    assert torch.allclose(pipeline.sensors(batch[0]), pipeline.sensors.networks[0]((batch[0] - mean) / std))


@pytest.fixture
def labelled(model, signs, tmp_path):
    rules = kemlp.Rules({"permissive": [{"view": "whole", "sees": "Dark sign", "class": "Stop"}]}, model.class_names)
    split = replace(signs.train[:240], files=np.array([f"/data/{n % 2}/{n // 2}.png" for n in range(240)], object))

    def read(text):
        (tmp_path / "attributes.csv").write_text(text)
        return with_attributes(split, rules, tmp_path / "attributes.csv")

    return rules, split, read


def test_a_sensor_learns_the_labels_of_single_images(model, labelled):
    rules, split, read = labelled
    wanted = (split.labels % 3 == 1).tolist()
    given = read("image,dark sign\n" + "".join(f"{n % 2}/{n // 2}.png,{int(yes)}\n" for n, yes in enumerate(wanted)))
    module = kemlp.SensorTraining(kemlp.build_pipeline(model, rules, width=8), attributes=True, permissive_bias=1)
    pl.Trainer(accelerator="cpu", max_epochs=10, **QUIET).fit(module, Batches(given, 24, train=True))
    assert ((module.model.eval().sensors(split.images / 255)[:, 0] > 0) == torch.tensor(wanted)).float().mean() > 0.9


def test_attributes_read_the_same_however_they_were_saved(labelled):
    clean = labelled[2]("image,dark sign\n0/0.png,1\n1/0.png,0\n0/1.png,\n").attributes
    saved = labelled[2]("\ufeffMy labels\r\nDark_Sign;IMAGE;\r\n\r\nYes;.\\0\\0.PNG;\r\nFALSE; 1/0.png;\r\n").attributes
    assert (
        clean[:2, 0].tolist() == [1, 0]
        and clean[2:].isnan().all()
        and torch.equal(clean.nan_to_num(9), saved.nan_to_num(9))
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("image,dark\n0/0.png,1", "no sensor sees dark"),
        ("image,dark sign\n0.png,1", "several images"),
        ("image,dark sign\n0/0.png,maybe", "line 2"),
        ("image,dark sign\n0/0.png,1\ndata/0/0.png,0", "listed twice"),
        ("image,dark sign\nother.png,1", "no answer for any training image"),
    ],
)
def test_bad_attributes_are_refused(labelled, text, cause):
    with pytest.raises(UserError, match=cause):
        labelled[2](text)


def test_strong_makes_sensors_abstain_where_nothing_else_leads(model, batch):
    """The sensors are constant, so until they begin to abstain no gradient points anywhere."""
    rules = kemlp.Rules({"permissive": [{"view": "border", "sees": "octagon", "class": "Stop"}]}, model.class_names)
    pipeline, stop = (
        kemlp.build_pipeline(model, rules, width=2, abstain={"border": "3/255"}),
        model.class_names.index("Stop"),
    )
    for weight in [*pipeline.main.parameters(), *pipeline.sensors.parameters()]:
        weight.data.zero_()
    pipeline.sensors.networks[0][-1].bias.data.fill_(5)
    pipeline.graph.bias.data[stop] = -0.5
    images = 0.5 + torch.randn(2, 3, 32, 32).sign() * 5.5 / 255
    results = robustlab.evaluate(
        pipeline, (images, torch.full((2,), stop)), ["pgd:eps=4/255,steps=5", "strong:eps=4/255"]
    )
    usual, strong = (row for row in results.rows if row["model"] == "pipeline")
    assert (usual["robust"], strong["robust"]) == (1, 0) and strong["forward_passes"] < 200
