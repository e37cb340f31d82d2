"""Rules, sensors, views and the factor graph."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import kemlp
import robustlab
from kemlp.model import grabcut
from kemlp.model.explain import explain
from kemlp.model.graph import FactorGraph
from kemlp.model.pipeline import Pipeline
from kemlp.model.rules import Rules, load_rules
from kemlp.model.sensors import Sensors
from kemlp.training.sensors import SensorSettings, biased_loss
from robustlab.models.networks.gtsrb_cnn import GtsrbCnn

PETS = {
    "permissive": [{"view": "content", "sees": "whiskers", "class": "cat"}],
    "preventative": [{"view": "border", "sees": "fur", "classes": ["cat", "dog"]}],
}


@pytest.fixture
def pets():
    return Rules(PETS, ["cat", "dog", "fish"])


def test_the_papers_rules_make_24_rules_and_18_models(signs):
    rules = load_rules("signs-paper", signs.class_names)
    settings = SensorSettings(views="grabcut", network="gtsrb-cnn", shared=False, digit_reader=True)
    with torch.device("meta"):
        sensors, main = Sensors(rules, (3, 32, 32), **settings.architecture()), GtsrbCnn(12)
    assert len(rules.pairs) == 24 and len(sensors.networks) == 17 and sensors.reader
    assert sum(weight.numel() for weight in main.parameters()) == 16_047_928


def test_no_sign_is_named_in_python(signs):
    source = " ".join(path.read_text() for path in Path(kemlp.__file__).parent.rglob("*.py"))
    assert not [name for name in [*signs.class_names, "octagon"] if name in source]


def test_scores_follow_the_papers_formula(pets):
    graph = FactorGraph(pets)
    graph.load_state_dict(
        {
            "main_weight": torch.tensor([2.0]),
            "rule_weights": torch.tensor([3.0, 5, 7]),
            "bias": torch.tensor([0.0, 0, 1]),
        }
    )
    votes, signals = torch.tensor([[0.0, 1, 0], [0, 0, 0]]), torch.tensor([[1.0, 1], [0, 0]])
    assert graph(votes, signals).tolist() == [[3, 2, 1], [-5, -7, 1]]
    assert pets.answers().tolist() == [[1, 1], [0, 1], [0, 0]]


def test_the_fit_takes_the_exact_expectation_over_random_votes(pets):
    torch.manual_seed(0)
    graph, labels = FactorGraph(pets), torch.randint(3, (200,))
    votes, signals = F.one_hot(labels).float(), (pets.answers()[labels] - (torch.rand(200, 2) < 0.1).float()).abs()
    graph.fit(votes, signals, labels, beta=0.7, l2=1e-4, bias=True)
    random = sum(F.cross_entropy(graph(vote.expand(200, 3), signals), labels) for vote in torch.eye(3)) / 3
    expected = 0.3 * F.cross_entropy(graph(votes, signals), labels) + 0.7 * random
    assert graph.risk(votes, signals, labels, 0.7).item() == pytest.approx(expected.item(), abs=1e-5)
    assert graph.main_weight.item() == pytest.approx(np.log((0.3 + 0.7 / 3) / (0.7 / 3)), abs=0.1)
    graph.fit(votes, 1 - signals, labels, beta=0.7, l2=1e-4, bias=False)
    assert graph.rule_weights.min() == 0


def test_the_biased_loss_weighs_the_means_of_each_side():
    logits, answers = torch.tensor([[1.0], [0], [-2]]), torch.tensor([[1.0], [0], [0]])
    expected = 0.9 * F.softplus(-logits[0]) + 0.1 * F.softplus(logits[1:]).mean()
    assert torch.allclose(biased_loss(logits, answers, torch.tensor([0.9])), expected)


def test_explanations_say_which_rules_overruled_the_vote(pets):
    main, scores = torch.tensor([[0.0, 9, 0], [9, 0, 0], [9, 0, 0]]), torch.tensor([[9.0, 0, 0], [0, 0, 9], [9, 0, 0]])
    first, second, third = explain(pets, main, scores, torch.tensor([[1.0, 1], [0, 0], [1, 0]]), torch.ones(3))
    assert (first["class"], first["main"], first["overruled"]) == ("cat", "dog", ["content whiskers => cat"])
    assert second["overruled"] == ["no border fur => not cat"] and not second["agreed"]
    assert (third["agreed"], third["objected"]) == (["content whiskers => cat"], ["no border fur => not cat"])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"class": "cta"}, "unknown class 'cta'"),
        ({"view": "edge"}, "unknown view"),
        ({"sees": None}, "needs view, sees"),
        ({"colour": "red"}, "unknown permissive sensor key"),
        ({"class": ["cat", "dog"]}, "every class"),
    ],
)
def test_bad_rules_name_the_cause(change, cause):
    with pytest.raises(robustlab.UserError, match=cause):
        Rules({"permissive": [PETS["permissive"][0] | change]}, ["cat", "dog"])


def test_rules_ignore_case_and_spacing(pets):
    typed = {
        "Permissive": [{"View": "Content", "sees": "whiskers", "CLASS": " Cat"}],
        "preventative": PETS["preventative"],
    }
    assert Rules(typed, pets.class_names).plain() == pets.plain()


@pytest.fixture
def grabcut_pipeline(model, signs):
    torch.manual_seed(0)
    sensors = SensorSettings(views="grabcut", width=4, iterations=1).architecture()
    pipeline = Pipeline(model.config, load_rules("signs-paper", signs.class_names).plain(), sensors, hard=True).eval()
    pipeline.main.load_state_dict(model.state_dict())
    return pipeline


def test_grabcut_gives_the_same_views_in_any_order_and_from_the_cache(batch):
    views, images = grabcut.GrabCutViews(32, 2), batch[0][:4]
    planes = views.planes(images)
    grabcut._segment.cache_clear()
    assert torch.equal(views.planes(images.flip(0)).flip(0), planes)
    assert torch.equal(views.stored(images), planes[:, :4])
    border = planes[0, :3].float()  # a red sign: RGB order is kept, and the middle is cut out
    assert border[0].sum() > 1.3 * border[2].sum() and not border[:, 14:18, 14:18].any()


def test_sensors_abstain_on_an_empty_view(grabcut_pipeline):
    signals = grabcut_pipeline.sensors(torch.full((1, 3, 32, 32), 0.5))[0] > 0
    assert torch.equal(signals, ~grabcut_pipeline.rules.permissive())


def test_surrogates_have_gradients_and_exact_ones_judge_as_the_pipeline_does(run, grabcut_pipeline, batch):
    for pipeline in robustlab.load(run), grabcut_pipeline:
        for surrogate in pipeline.surrogates():
            images = batch[0][:2].clone().requires_grad_()
            scores, logits = surrogate.scores(images)
            assert torch.autograd.grad(scores[:, 0].sum(), images)[0].flatten(1).any(1).all()
            assert not surrogate.exact or torch.allclose(logits, pipeline(batch[0][:2]), atol=1e-5)


@pytest.mark.parametrize(
    "attack", ["strong:eps=1/255", "snow:eps=0.01,steps=20", "torchattacks.PGD:eps=1/255,steps=30"]
)
def test_adaptive_attacks_keep_to_the_budget_of_grabcut_calls(grabcut_pipeline, batch, attack):
    grabcut_pipeline.graph.bias.data[0] = 50  # so that the image survives, and the whole budget is spent
    images, labels = batch[0][:1], grabcut_pipeline(batch[0][:1]).argmax(1)
    grabcut._segment.cache_clear()
    assert robustlab.evaluate(grabcut_pipeline, (images, labels), [attack], calls=6).rows[0]["robust"] == 1
    assert 6 <= grabcut._segment.cache_info().misses <= 6 + 5


@pytest.mark.real_data
def test_the_authors_signals_give_the_known_answers(real_data, signs):
    published = np.load(real_data("kemlp-published-signals.npz"))
    rules = load_rules("signs-paper", signs.class_names)
    # The authors have a column for each rule: the main vote, then each kind's twelve in class order.
    columns = [1 + label + 12 * (not rules.sensors[index].permissive) for index, label in rules.pairs]
    first = [columns[[index for index, _ in rules.pairs].index(sensor)] for sensor in range(len(rules.sensors))]

    def evidence(name):
        table = torch.tensor(published[name]).float()
        assert torch.equal(table[:, first][:, [index for index, _ in rules.pairs]], table[:, columns])
        return (table[:, :1] == torch.arange(12)).float(), table[:, first]

    def accuracy(graph, name="a_test_signals", labels="a_test_labels"):
        return 100 * (graph(*evidence(name)).argmax(1).numpy() == published[labels]).mean()

    for beta, known in {0.0: 99.38, 0.2: 98.30, 0.4: 98.30, 0.5: 97.99, 0.8: 97.48, 1.0: 97.04}.items():
        graph, weights = FactorGraph(rules), torch.tensor(published[f"a_weights_beta_{beta}"]).float()
        graph.main_weight.data, graph.rule_weights.data = weights[:1], weights[columns]
        assert accuracy(graph) == pytest.approx(known, abs=0.005)
    for beta, known in {0.2: 98.3, 0.8: 97.3, 0.4: 98.0}.items():
        graph = FactorGraph(rules)
        graph.fit(*evidence("a_val_signals"), torch.tensor(published["a_val_labels"]).long(), beta, 1e-4, bias=False)
        assert accuracy(graph) == pytest.approx(known, abs=0.5)
    assert (accuracy(graph, "b_clean_cnn", "b_labels"), accuracy(graph, "b_sticker_cnn", "b_labels")) == (100, 87.5)
