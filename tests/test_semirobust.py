"""Cuts, estimators, the linear back, and the study."""

import copy
import json

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from conftest import TINY_STUDY
from test_callback import QUIET

import robustlab
from robustlab import cli
from robustlab.data.batches import Batches
from robustlab.data.split import Split
from robustlab.models.layers import layers_of
from robustlab.models.model import Model, build_network
from robustlab.models.weights import load_start
from semirobust.analysis.dependence import dependence, pair_information
from semirobust.analysis.estimators import copula, counted, edge
from semirobust.analysis.findings import Finding
from semirobust.model.cut import cut_network
from semirobust.model.front_cache import FrontCache
from semirobust.model.readout import linear_back
from semirobust.model.ridge import ridge
from semirobust.tables import build as tables
from semirobust.tables.__main__ import main as rebuild_table
from semirobust.training.protocol import stored_attack
from semirobust.training.subnetwork import Subnetwork

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
CPU = torch.device("cpu")


def shell(name, size=32):
    with torch.device("meta"):
        return build_network(name, 10, 3, size)


@pytest.mark.parametrize(
    ("name", "size", "count"),
    [
        ("alexnet", 32, 6),
        ("alexnet", 160, 8),
        ("vgg16", 32, 16),
        ("vgg16", 160, 16),
        ("resnet50", 32, 54),
        ("resnet18", 32, 21),
        ("wide-resnet", 32, 35),
    ],
)
def test_layers_are_counted_as_in_the_paper(name, size, count):
    network = shell(name, size)
    assert len(layers_of(network)) == count and network(torch.zeros(2, 3, size, size, device="meta")).shape == (2, 10)


def test_resnet50_is_cut_where_the_authors_cut_it():
    firsts = [cut_network(shell("resnet50"), back).layers[0] for back in (1, 4, 8, 12, 16)]
    assert firsts == ["fc", "layer4.2.conv1", "layer4.0.downsample.0", "layer3.5.conv3", "layer3.4.conv2"]
    cut = cut_network(shell("resnet50"), "layer4.2")
    assert len(cut.layers) == 4 and cut.owns("layer4.2.bn1.running_mean") and not cut.owns("layer4.1.bn3.weight")


@pytest.mark.parametrize("back", [2, "layer3.1"], ids=["inside a block", "between blocks"])
def test_the_front_is_bit_identical_after_fit_attacks_and_resume(signs, batch, tmp_path, back):
    model = Model("resnet20", signs.class_names, width=2)
    before, cut = copy.deepcopy(model.network.state_dict()), cut_network(model.network, back)
    for epochs, resumed in (1, None), (2, tmp_path / "last.ckpt"):
        module = Subnetwork(model, back, attack="pgd:eps=8/255,steps=1")
        callbacks = [robustlab.FrozenFrontCheck(), robustlab.RobustAccuracy(["torchattacks.PGD:steps=1"], limit=4)]
        trainer = pl.Trainer(accelerator="cpu", max_epochs=epochs, callbacks=callbacks, **QUIET)
        trainer.fit(module, Batches(signs.test, 16, train=True), Batches(signs.val, 48, train=False), ckpt_path=resumed)
        trainer.save_checkpoint(tmp_path / "last.ckpt")
        robustlab.attack(module.train(), *batch, "pgd:eps=8/255,steps=1")
    assert all(torch.equal(value, before[key]) != cut.owns(key) for key, value in model.network.state_dict().items())


@pytest.mark.parametrize(("name", "back"), [("resnet50", 4), ("resnet50", 8), ("vgg16", 4), ("alexnet", 6)])
def test_cached_rows_stand_in_for_the_front(signs, batch, name, back, tmp_path):
    model = Model(name, signs.class_names, width=None if name == "resnet50" else 4).eval()
    cache = FrontCache.of(model, back, signs.test)
    rows = cache.rows(signs.test[:4], tmp_path / "rows").images
    for layer in list(layers_of(model).values())[:-back]:
        hook = layer.register_forward_hook(lambda *_: pytest.fail("the front ran"))
        cache.logits(rows)
        hook.remove()
    for weight in model.network.get_submodule(cut_network(model.network, back).layers[0]).parameters():
        weight.data += 0.01
    assert torch.allclose(cache.logits(rows), model(batch[0][:4]), atol=1e-3, rtol=1e-3)


def test_synchronised_batch_norm_leaves_the_front_alone(signs):
    module = Subnetwork(Model("resnet20", signs.class_names, width=2), 3)
    torch.nn.SyncBatchNorm.convert_sync_batchnorm(module).train()
    norms = [part for part in module.modules() if isinstance(part, torch.nn.SyncBatchNorm)]
    assert (
        [norm.training for norm in norms] == [norm.weight.requires_grad for norm in norms] == [False] * 17 + [True] * 2
    )


def gaussian_pair(random, size, correlation, count=1000):
    x = random.standard_normal((count, size))
    return x, correlation * x + (1 - correlation**2) ** 0.5 * random.standard_normal((count, size))


@pytest.mark.parametrize(
    ("size", "correlation", "papers"), [(1, 0.9, 0.91), (5, 0.8, 1.89), (16, 0.5, 1.91), (16, 0, 1.83)]
)
def test_estimators_on_gaussians(size, correlation, papers):
    random = np.random.default_rng(0)
    pairs = [gaussian_pair(random, size, correlation) for _ in range(5)]
    assert copula(*pairs[0]) == pytest.approx(-size / 2 * np.log2(1 - correlation**2), abs=0.25)
    assert copula(np.exp(pairs[0][0]), pairs[0][1] ** 3) == pytest.approx(copula(*pairs[0]))
    assert np.mean([edge(*pair, random)[0] for pair in pairs]) == pytest.approx(papers, abs=0.25)


def test_the_copula_estimate_of_a_noisy_linear_map():
    random = np.random.default_rng(0)
    x, mix = random.standard_normal((1000, 4)), random.standard_normal((4, 3))
    truth = np.log2(np.linalg.det(np.eye(3) + mix.T @ mix / 0.7**2)) / 2
    assert copula(x, x @ mix + 0.7 * random.standard_normal((1000, 3))) == pytest.approx(truth, abs=0.25)


def test_counting_gives_the_entropy_of_a_uniform_symbol():
    assert counted(np.arange(800) % 8, np.arange(800) % 8) == pytest.approx(3)


def test_in_high_dimension_only_the_copula_estimate_falls_when_shuffled():
    random = np.random.default_rng(0)
    wide = [
        part @ random.standard_normal((5, 4096)) + 0.05 * random.standard_normal((1256, 4096))
        for part in gaussian_pair(random, 5, 0.8, 1256)
    ]
    x, y = (torch.tensor(part).float() for part in wide)
    bases = [torch.pca_lowrank(part[1000:], 16)[2] for part in (x, y)]
    ours, ours_shuffled, theirs, theirs_shuffled = pair_information(x[:1000], y[:1000], bases, random)
    assert ours == pytest.approx(3.685, abs=0.3) and abs(ours_shuffled) < 0.1 and theirs_shuffled > 0.85 * theirs > 3


def test_layers_that_share_only_the_class_have_no_conditional_information():
    class Apart(torch.nn.Module):
        def __init__(self, classes, channels, size):
            super().__init__()
            self.first, self.second = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)

        def forward(self, images):
            return self.first(images[:, 0, 0]) + self.second(images[:, 0, 1])

    torch.manual_seed(0)
    robustlab.register("networks", "apart")(Apart)
    labels = torch.arange(2000) % 2
    images, model = (
        0.2 * torch.rand(2000, 1, 2, 2) + 0.7 * labels.view(-1, 1, 1, 1),
        Model("apart", ["a", "b"], (1, 2, 2)),
    )
    apart, pooled = (
        dependence(model, 1, Split(images, y), Split(images, y), 0)["second"] for y in (labels, 0 * labels)
    )
    assert abs(apart["copula"]) < 0.02 < 0.3 < pooled["copula"]


def test_one_ridge_solve_recovers_a_linear_map_from_batches_too_small_for_it():
    torch.manual_seed(0)
    x, weight = torch.randn(600, 200).double() + 3, torch.randn(200, 5).double()
    pairs = [(part, part @ weight + 2) for part in x.split(50)]
    found, bias = ridge(pairs[1:], pairs[:1])
    assert torch.allclose(found, weight, atol=1e-4) and torch.allclose(bias, torch.tensor(2.0).double(), atol=1e-2)


def test_a_linear_back_of_one_layer_is_the_model(model, signs, batch):
    readout = linear_back(model, 1, 400)
    readout.fit(signs.train, signs.val, lambda images, _: model(images))
    assert readout.linear.in_features <= 400 and torch.allclose(readout(batch[0]), model(batch[0]), atol=0.02)
    ours, theirs = (robustlab.evaluate(m, batch, ["pgd:eps=4/255,steps=5"]).rows[0]["robust"] for m in (readout, model))
    assert ours == pytest.approx(theirs, abs=0.03)


def test_a_stored_attacks_eps_is_in_deviations_of_each_channel(signs, batch):
    model = Model("compact", signs.class_names, width=4, std=[0.2, 0.3, 0.4]).eval()
    change = stored_attack(model, signs.test, "ifgsm:eps=8/255,step=0.1,steps=3", CPU) - batch[0]
    assert torch.allclose(change.abs().amax((0, 2, 3)), torch.tensor([0.2, 0.3, 0.4]) * 8 / 255, atol=1e-5)


def test_rho_is_the_least_over_converged_trials_and_absent_without_one():
    def finding(*converged):
        figures = [{"copula": c, "copula_shuffled": -c, "edge": 9 - c, "edge_shuffled": c} for c in (1, 2, 3)]
        return Finding(
            1, {}, [{"converged": c} for c in converged], {f"trial {n + 1}": {"fc": f} for n, f in enumerate(figures)}
        )

    assert finding(False, True, True).rho() == {
        "fc": {"copula": 2, "copula_shuffled": -2, "edge": 6, "edge_shuffled": 3}
    }
    assert finding(False, False, False).rho() == {}


def test_pretrained_weights_keep_a_new_last_layer(tmp_path):
    theirs, ours = Model("resnet20", list("abcde"), width=2), Model("resnet20", list("ab"), width=2)
    torch.save(theirs.network.state_dict(), tmp_path / "theirs.pt")
    load_start(ours, str(tmp_path / "theirs.pt"))
    assert torch.equal(ours.network.conv1.weight, theirs.network.conv1.weight) and ours.network.linear.out_features == 2


def test_the_study_joins_tunes_and_reports(study):
    final, robust = robustlab.load(study).network, robustlab.load(study / "stages/robust").network.state_dict()
    cut = cut_network(final, 3)
    assert all(
        torch.equal(value, robust[key]) != cut.owns(key)
        for key, value in final.state_dict().items()
        if "num_b" not in key
    )
    saved = json.loads((study / "results.json").read_text())
    (summary,) = saved["panels"]["Subnetwork study"]
    assert summary["Diff"] == pytest.approx(summary["Acc~"] - summary["Acc*"], abs=0.011)
    assert summary["Acc~"] == pytest.approx(100 * saved["rows"][0]["robust"], abs=0.01)
    assert (
        len(saved["panels"]["Gamma by layer"]) == 4
        and len(saved["panels"]["Mutual information of every model"]) == 5 * 3
    )
    assert (study / "report.html").read_text().count("data:image/png") == 5
    tuned = next(row for row in saved["panels"]["Accuracy on test images"] if row["paper's name"] == "Acc~")
    assert (tuned["what"], tuned["n"], tuned["accuracy"]) == ("Robust front, tuned back", 121, summary["Acc~"])
    assert tuned["95% interval"] == "{:.1f}-{:.1f}".format(*(100 * b for b in saved["rows"][0]["robust_interval"]))
    assert any(
        "tuning the last 3 of 6 layers" in note and f"to {summary['Acc~']:.1f}%" in note for note in saved["notes"]
    )
    assert robustlab.load(study / "stages/linear-3")(torch.rand(1, 3, 32, 32)).shape == (1, 12)


def test_a_sweep_with_controls_starts_from_the_users_checkpoints(study, tmp_path):
    given = [
        f"--{stage}.{flag}"
        for stage in ("normal", "robust")
        for flag in ("epochs=0", f"start_from={study}/stages/{stage}")
    ]
    flags = [
        "--backs=[1,network.9]",
        "--trials.count=1",
        "--trials.epochs=1",
        "--trials.tolerance=100",
        "--analysis.rho=0",
    ]
    flags += [
        "--trials.controls=[normal-front,clean-back,random-back,longer]",
        "--analysis.gamma=0",
        "--analysis.linear=0",
    ]
    cli.main(["train", *TINY_STUDY, *given, *flags, f"--out={tmp_path}"])
    ours, theirs = (json.loads((folder / "results.json").read_text())["panels"] for folder in (tmp_path, study))
    assert [row["Acc*"] for row in ours["Subnetwork study"]] == [theirs["Subnetwork study"][0]["Acc*"]] * 2
    assert all(
        (row["epochs"], row["Diff"]) == (0, pytest.approx(row["Acc_sr"] - row["Acc*"], abs=0.011))
        for row in ours["Subnetwork study"]
    )
    assert {"normal-front", "clean-back", "random-back", "longer"} < {row["model"] for row in ours["Models"]}


@pytest.mark.parametrize("table", [1, 2])
def test_a_table_is_rebuilt_with_white_box_figures(tmp_path, monkeypatch, table):
    monkeypatch.delitem(tables.ATTACKS, "AutoAttack")
    monkeypatch.delitem(tables.ATTACKS, "I-FGSM")
    flags = ["--data.name=drawn-signs", "--data.train_size=24", "--data.val_size=12", "--data.test_size=12"]
    flags += [
        "--normal.width=2",
        "--trainer.max_steps=1",
        "--trainer.accelerator=cpu",
        "--trials.count=1",
        "--protocol.limit=2",
    ]
    rebuild_table([str(table), "--networks", "alexnet", f"--out={tmp_path}", *flags])
    header, *rows = (tmp_path / f"table-{table}.csv").read_text().splitlines()
    assert "white-box Acc~" in header and len(rows) == (3 if table == 1 else 2)
    assert [len(tables.cells(number)) for number in (5, 6)] == [9, 1]
