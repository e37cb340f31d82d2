"""Slower checks on real signs and on checkpoints trained elsewhere."""

import json
import shutil

import numpy as np
import pytest
import torch
from test_attack_strength import MASKS, Wrapped

import robustlab
from datamodules.folder import ImageFolder
from robustlab import cli
from robustlab.data.images import as_float
from robustlab.models.model import Model
from robustlab.runs.recipes import read_recipe

pytestmark = pytest.mark.real_data
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


@pytest.fixture(scope="module")
def outside(real_data):
    return real_data("outside-models.zip") / "outside-models"


@pytest.fixture(scope="module")
def cifar(real_data):
    return real_data("cifar10-part.zip") / "cifar10" / "test"


def test_the_outside_resnet_has_its_known_accuracy(outside, cifar, tmp_path):
    flags = [
        "--network=resnet20",
        "--trust",
        "--mean",
        *MEAN,
        "--std",
        *STD,
        "--images",
        cifar,
        "--attack=clean",
        "--out",
        tmp_path,
    ]
    cli.main(["evaluate", *map(str, [outside / "resnet20-12fca82f.th", *flags])])
    (row,) = json.loads((tmp_path / "results.json").read_text())["rows"]
    assert row["n"] == 5000 and row["clean_interval"][0] < 0.9173 < row["clean_interval"][1]


@pytest.mark.parametrize("noticed", ["logits are so large", "probabilities", "rounds values"])
def test_hiding_the_resnets_gradients_does_not_help_it(outside, cifar, noticed):
    data = ImageFolder(cifar)
    data.setup()
    resnet = robustlab.load(outside / "resnet20-12fca82f.th", network="resnet20", mean=MEAN, std=STD, trust=True)
    images = data.test.images, data.test.labels
    results = robustlab.evaluate(Wrapped(resnet, MASKS[noticed]), images, ["strong:eps=8/255"], limit=300)
    assert results.rows[0]["clean"] > 0.88 and results.rows[0]["robust"] < 0.03
    assert any(noticed in note for note in results.notes)


def test_strong_beats_pgd_on_the_mnist_model_that_masks_its_gradients(outside):
    model = Model("lenet", list("0123456789"), (1, 28, 28), mean=[0])
    model.network.load_state_dict(
        torch.load(outside / "mnist_lenet5_advtrained.pt", map_location="cpu", weights_only=False)
    )
    digits = np.load(outside / "mnist-1000.npz")
    data = digits["images"].reshape(-1, 1, 28, 28), digits["labels"]
    results = robustlab.evaluate(model, data, ["pgd:eps=0.3", "strong:eps=0.3"], limit=150)
    assert results.rows[1]["robust"] < results.rows[0]["robust"] - 0.02
    assert any("gradient-free" in note for note in results.notes)


def test_a_short_run_on_real_signs_protects_its_main_model(real_data, tmp_path):
    flags = ["--main.epochs=3", "--sensors.epochs=3", "--sensors.width=16", "--evaluation.limit=300"]
    cli.main(["train", "kemlp/gtsrb", f"--data.root={real_data('gtsrb12.zip')}", *flags, f"--out={tmp_path}"])
    saved = json.loads((tmp_path / "results.json").read_text())
    robust = {(row["model"], row["attack"]): row["robust"] for row in saved["rows"]}
    assert not saved["data"]["synthetic"] and robust["pipeline", "clean"] > 0.95
    assert robust["pipeline", "pgd-8"] > robust["main", "pgd-8"] + 0.28
    assert robust["main", "strong-8"] < robust["pipeline", "strong-8"] < robust["pipeline", "pgd-8"]
    assert all(row["reliable"] for row in saved["rows"])


def test_a_plain_model_loses_as_much_to_fog_as_the_papers(real_data, tmp_path):
    main = read_recipe("kemlp/gtsrb")["main"] | {"objective": "plain"}
    changes = {"data.root": real_data("gtsrb12.zip"), "main": main}
    changes["evaluation"] = {"attacks": ["fog:eps=256/255", "fog:eps=512/255"], "limit": 500}
    rows = robustlab.train_run("kemlp/gtsrb-pgd", changes, out=tmp_path).rows
    assert [row["robust"] for row in rows] == pytest.approx([0.596, 0.342], abs=0.08)


@pytest.mark.parametrize("name", ["kemlp", "semirobust"])
def test_released_runs_load_evaluate_compare_and_repeat(real_data, tmp_path, capsys, name):
    released = real_data("released-format-1.zip") / "released-format-1"
    run, stored = shutil.copytree(released / name, tmp_path / name), np.load(released / "logits.npz")
    images = as_float(torch.from_numpy(stored["images"]))
    files = list(run.rglob("model.ckpt"))
    assert run / "model.ckpt" in files and len(files) > 2
    for path in files:
        assert np.allclose(robustlab.load(path)(images).detach(), stored[str(path.relative_to(tmp_path))], atol=1e-4)

    def figures(rows):
        return [[row[key] for key in ("model", "attack", "threat", "n", "clean")] for row in rows]

    before = json.loads((run / "results.json").read_text())["rows"]
    again = robustlab.evaluate_run(run)
    assert figures(again.rows) == figures(before)
    assert [row["robust"] for row in again.rows] == pytest.approx([row["robust"] for row in before], abs=0.05)
    cli.main(["compare", str(run), str(again.folder), "--format=csv"])
    assert f"{100 * before[0]['robust']:.2f}" in capsys.readouterr().out.splitlines()[-len(before)]
    assert figures(robustlab.train_run(run / "config.yaml", out=run, resume=True).rows) == figures(before)
    repeated = robustlab.train_run(run / "config.yaml", out=tmp_path / "repeated")
    assert repeated.rows[0]["clean"] == pytest.approx(before[0]["clean"], abs=0.13)
