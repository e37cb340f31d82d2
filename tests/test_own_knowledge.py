"""A user's own classes, rules, views and sensors; and other main models on finished sensors."""

import csv
import json

import numpy as np
import pytest
import torch
from conftest import ROOT, TINY, script
from PIL import Image

import robustlab
from datamodules.sign_names import KEMLP_IDS, NAMES
from kemlp.model.rules import Rules, load_rules
from kemlp.model.sensors import Sensors
from kemlp.tables import build as tables
from kemlp.tables.__main__ import main as rebuild_tables
from kemlp.training.defences import NAMES as DEFENCES
from kemlp.training.defences import Defence
from kemlp.training.sensors import SensorSettings
from robustlab import cli
from robustlab.runtime import registry

CIFAR = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
SHORT = ["--main.epochs=4", "--sensors.epochs=4", "--trainer.accelerator=cpu", "--theory.limit=0"]
SHORT += ["--main.width=4", "--sensors.width=4", "--main.batch_size=8", "--sensors.batch_size=8"]
SHORT += ["--sensors.adversary.steps=1", '--evaluation.attacks=["pgd:eps=2/255,steps=2"]']


@pytest.fixture(scope="module")
def fruit(tmp_path_factory):
    root, random = tmp_path_factory.mktemp("fruit"), np.random.default_rng(0)
    for split, count in ("train", 20), ("test", 4):
        for name, colour in {"cherry": (180, 20, 30), "lemon": (200, 200, 40), "lime": (50, 170, 40)}.items():
            (root / split / name).mkdir(parents=True)
            for number in range(count):
                pixels = random.integers(100, 130, (32, 32, 3), np.uint8)
                pixels[8:24, 8:24] = colour + random.integers(0, 40, 3)
                Image.fromarray(pixels).save(root / split / name / f"{number}.png")
    return root


def test_a_folder_and_a_rules_file_are_enough(fruit, tmp_path, capsys):
    (rules := tmp_path / "fruit.yaml").write_text("permissive:\n- {view: Whole, sees: red, class: Cherry}\n")
    cli.main(["train", "kemlp/folder", f"--data.root={fruit}", f"--rules={rules}", *SHORT, f"--out={tmp_path / 'run'}"])
    assert "the rules cannot tell lemon from cherry, lime" in capsys.readouterr().err
    cli.main(["predict", str(tmp_path / "run"), str(fruit / "test/cherry/0.png")])
    assert "cherry (" in (said := capsys.readouterr().out) and "sensors that must flip to change it: " in said


def test_the_documented_view_and_sensor_are_used_saved_and_left_untrained(fruit, tmp_path, monkeypatch, refused):
    monkeypatch.setattr(registry, "_imported", {})
    parts, run = ROOT / "examples/own_knowledge.py", tmp_path / "run"
    given = f"--data.root={fruit}", f"--rules={parts.with_suffix('.yaml')}"
    assert "unknown sensor 'redness'" in refused("train", "kemlp/folder", *given, f"--out={run}")
    script("train.py", "kemlp/folder", *given, *SHORT, f"--import={parts}", f"--out={run}")
    assert "--import" in refused("predict", run, fruit / "test/lime")
    monkeypatch.syspath_prepend(parts.parent)
    registry.import_modules([str(parts)])
    pipeline = robustlab.load(run)
    saved, new = (
        pipeline.sensors.ready_made[0].module.state_dict(),
        registry.resolve("sensors", "redness")().state_dict(),
    )
    assert saved and all(torch.equal(saved[name], new[name]) for name in new)
    assert json.loads((run / "results.json").read_text())["rows"][0]["clean"] == 1


@pytest.mark.parametrize(
    ("view", "cause"),
    [
        (torch.round, "passes no gradient"),
        (lambda images: torch.tensor(images.detach().numpy()), "passes no gradient"),
        (lambda images: torch.tensor(images.numpy()), "needs gradients"),
        (lambda images: images[:, :, :8], "square"),
    ],
)
def test_a_view_that_would_hide_from_attacks_is_refused(monkeypatch, view, cause):
    monkeypatch.setattr(registry, "_imported", {("views", "mine"): view})
    rules = Rules({"permissive": [{"view": "mine", "sees": "it", "class": "a"}]}, "ab")
    with pytest.raises(robustlab.UserError, match=cause):
        Sensors(rules, (3, 32, 32), **SensorSettings().architecture())


def test_a_feature_that_another_class_has_too_tells_nothing():
    needs = [{"view": "whole", "sees": sees, "classes": list(sees)} for sees in ("ab", "b", "c")]
    assert [doubt.split(";")[0] for doubt in Rules({"preventative": needs}, "abc").doubts()] == [
        "the rules cannot tell b from a"
    ]


@pytest.mark.parametrize(
    ("name", "classes"), [("signs", [NAMES[i] for i in KEMLP_IDS]), ("signs-43", NAMES), ("cifar10", CIFAR)]
)
def test_our_rules_tell_every_class_apart(name, classes):
    assert load_rules(name, classes).doubts() == []


def test_the_seven_main_models_have_the_papers_settings():
    plans = [Defence(name=name, attack_steps=40).training() for name in DEFENCES[1:]]
    assert [round(255 * plan.adversary.eps) for plan in plans[:4]] == [4, 8, 16, 32]
    assert plans[0].adversary.step == 1 / 255 and [bool(plan.adversary.ramp) for plan in plans[:4]] == [0, 0, 1, 1]
    assert [(plan.objective, plan.occlusion) for plan in plans[4:]] == [("doa", 5), ("doa", 7)]


def test_the_tables_swap_the_main_model_and_keep_the_sensors(run, tmp_path):
    words = "--tables 4 --models plain adv-8 --limit 12 --defence.epochs=1 --defence.attack_steps=1"
    rebuild_tables([str(run), f"--out={tmp_path}", *words.split()])
    before, plain, hardened = (robustlab.load(path) for path in (run, tmp_path / "a-plain", tmp_path / "a-adv-8"))

    def same(first, second):
        return all(map(torch.equal, first.state_dict().values(), second.state_dict().values()))

    assert same(before.sensors, hardened.sensors) and same(before.main, plain.main)
    assert not same(before.main, hardened.main)
    title, header, *lines = csv.reader((tmp_path / "table-4.csv").read_text().splitlines())
    measured = json.loads((tmp_path / "a-adv-8/table-4/results.json").read_text())["rows"][0]
    assert "synthetic" in title[0] and header[3] == measured["attack"] == "fog-corruption"
    assert lines[3][:2] == ["adv-8", "pipeline"] and lines[3][3] == f"{100 * measured['robust']:.2f}"
    assert len((tmp_path / "beta.csv").read_text().splitlines()) == 1 + 2 * len(tables.BETAS)
    assert plain.swept[0].main_weight.item() > plain.swept[-1].main_weight.item() == pytest.approx(0, abs=0.01)
    assert (tmp_path / "gains.png").exists() and (tmp_path / "beta.png").exists()


@pytest.mark.parametrize(
    ("change", "cause"), [("--data.train_size=348", "trained on other images"), ("--rules=signs-paper", "other rules")]
)
def test_sensors_are_reused_only_on_their_own_images_and_rules(run, tmp_path, refused, change, cause):
    assert cause in refused("train", *TINY, f"--sensors.reuse={run}", change, f"--out={tmp_path}")
