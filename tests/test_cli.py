"""The three verbs, and checkpoints."""

import csv
import json
import os
import shutil

import pytest
import safetensors.torch
import torch
from conftest import TINY, script

import robustlab
from robustlab import cli
from robustlab.models.model import Model


def results(folder):
    return json.loads((folder / "results.json").read_text())


def figures(folder):
    return [
        [row[key] for key in ("model", "attack", "threat", "n", "clean", "robust")] for row in results(folder)["rows"]
    ]


def evaluate(*words):
    cli.main(["evaluate", *map(str, words), "--trainer.accelerator=cpu"])


@pytest.fixture
def copy(run, tmp_path):
    return shutil.copytree(run, tmp_path / "copy")


def test_help_lists_everything_without_importing_torch():
    done = script("-X", "importtime", "train.py", "--help")
    assert all(word in done.stdout for word in ("kemlp/gtsrb-grabcut", "kemlp-paper", "strong"))
    assert "torch" not in done.stderr


def test_a_run_folder_is_complete_and_labelled_synthetic(run):
    names = {"config.yaml", "model.ckpt", "results.json", "results.csv", "report.html", "stages"}
    assert names <= {path.name for path in run.iterdir()}
    saved = results(run)
    assert saved["format"] == 1 and saved["data"]["synthetic"] and saved["data"]["counts"]["train"] == 360
    assert len(saved["checkpoint"]["sha256"]) == 64 and "torch" in saved["versions"]
    assert "(synthetic)" in (run / "report.html").read_text()


def test_the_checkpoint_alone_gives_the_same_figures_in_a_new_process(run, tmp_path):
    shutil.copy(run / "model.ckpt", tmp_path / "signs.ckpt")
    assert "(synthetic)" in script("evaluate.py", tmp_path / "signs.ckpt", "--trainer.accelerator=cpu").stdout
    assert figures(tmp_path / "evaluations/again-1") == figures(run)


def test_nothing_is_overwritten(copy, refused):
    before = (copy / "results.json").read_bytes()
    evaluate(copy, "--attack", "clean")
    evaluate(copy, "--attack", "fgsm:eps=2/255", "--attack", "clean", "--limit", 12)
    assert [len(figures(copy / "evaluations" / name)) for name in ("attacks-1", "attacks-2")] == [3, 5]
    assert "already holds other results" in refused("evaluate", copy, "--out", copy)
    assert "already holds a run" in refused("train", *TINY, "--out", copy)
    assert "seed was 0 and is now 1" in refused("train", *TINY, "--out", copy, "--resume", "--seed", 1)
    assert (copy / "results.json").read_bytes() == before


def test_substitutes_are_trained_when_first_needed_and_kept(copy, capsys):
    (copy / "mine.yaml").write_text(
        "attacks:\n- {attack: 'fgsm:eps=8/255', threat: [transfer-main, transfer-pipeline]}\n- sticker"
    )
    evaluate(copy, "--battery", copy / "mine.yaml")
    evaluate(copy, "--battery", copy / "mine.yaml")
    assert capsys.readouterr().err.count("finished earlier") == 2
    assert figures(copy / "evaluations/mine-1") == figures(copy / "evaluations/mine-2")
    saved = results(copy / "evaluations/mine-1")
    assert all(row["substitute_accuracy"] > 0.3 for row in saved["rows"]) and "Skipped sticker" in " ".join(
        saved["notes"]
    )
    substitute = robustlab.load(next(copy.glob("stages/substitute-main-*")))
    assert not torch.equal(substitute.network[0].weight, robustlab.load(copy).main.network[0].weight)


def test_a_stage_and_any_folder_of_images_can_be_evaluated(copy, pictures, batch, tmp_path):
    (pictures / "giraffe").mkdir()
    shutil.copy(pictures / "stop/00.png", pictures / "giraffe")
    evaluate(copy / "stages/main/model.ckpt", "--images", pictures, "--attack", "clean", "--out", tmp_path / "a")
    expected = (robustlab.load(copy).main(batch[0]).argmax(1) == batch[1]).float().mean().item()
    assert figures(tmp_path / "a")[0][3:5] == [48, pytest.approx(expected)]
    evaluate(copy, "--images", pictures / "stop", "--label", "stop", "--attack", "sticker", "--out", tmp_path / "b")
    assert figures(tmp_path / "b")[0][:4] == ["pipeline", "sticker", "none", 4]


@pytest.mark.parametrize("suffix", [".pt", ".safetensors"])
def test_a_bare_state_dict_is_evaluated_with_its_normalisation(signs, batch, tmp_path, suffix):
    model = Model("resnet20", signs.class_names, width=2, mean=[0.2], std=[0.3]).eval()
    weights = {f"module.{name}": value for name, value in model.network.state_dict().items()}
    path = tmp_path / f"theirs{suffix}"
    torch.save({"epoch": 3, "state_dict": weights}, path) if suffix == ".pt" else safetensors.torch.save_file(
        weights, path
    )
    flags = (
        "--network=resnet20",
        "--width=2",
        "--mean",
        0.2,
        "--std",
        0.3,
        "--data.name=drawn-signs",
        "--data.test_size=48",
    )
    evaluate(path, *flags, "--data.train_size=1", "--attack=fgsm:eps=0.1", "--out", tmp_path / "out")
    assert (
        results(tmp_path / "out")["rows"][0]["per_class"]
        == robustlab.evaluate(model, batch, ["fgsm:eps=0.1"]).rows[0]["per_class"]
    )


def test_predict_explains_each_image(run, pictures, batch, capsys):
    cli.main(["predict", str(run), str(pictures / "stop/00.png"), str(pictures / "yield"), "--json"])
    answers = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    model = robustlab.load(run)
    best = model(batch[0][:1]).softmax(1).max(1)
    assert len(answers) == 5 and answers[0]["class"] == model.class_names[best.indices]
    assert answers[0]["probability"] == pytest.approx(best.values.item(), abs=1e-5)
    cli.main(["predict", str(run), str(pictures / "stop/00.png")])
    assert f"main model: {answers[0]['main']}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["train", "kemlp/gtsrb", "--data.root", "no/such/folder"], "no such folder"),
        (["train", "kemlp/gtsrbb"], "did you mean 'kemlp/gtsrb'"),
        (["train", "--main.epoch", "3"], "did you mean '--main.epochs'"),
        (["train", "--data.root", "."], "unknown flag '--data.root'"),
        (["train", "--main.epochs", "many"], "main.epochs"),
        (["train", "--main.epochs", "0"], "at least 1"),
        (["train", "--main.network", "vgg"], "unknown network"),
        (["train", "--sensors.adversary.eps", "8"], "8/255"),
        (["train", "--evaluation.battery", "quik"], "did you mean 'quick'"),
        (["train", "kemlp/gtsrb-lisa"], "--data.lisa_root"),
        (["evaluate", "no/such/run"], "no such checkpoint"),
        (["predict", "run"], "required"),
        (["tran"], "did you mean 'train'"),
    ],
)
def test_bad_input_gets_one_line_before_any_work(refused, tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    assert cause in refused(*words) and not os.listdir(tmp_path)


def test_a_rule_with_an_unknown_class_stops_before_training(refused, tmp_path):
    (tmp_path / "rules.yaml").write_text("permissive:\n  - {view: border, sees: octagon, class: Stpo}\n")
    (tmp_path / "mine.yaml").write_text("extends: kemlp/demo\nrules: rules.yaml\n")
    line = refused("train", tmp_path / "mine.yaml", *TINY, "--out", tmp_path / "run")
    assert "rules.yaml: unknown class 'Stpo'; did you mean 'Stop'?" in line and not (tmp_path / "run").exists()


class Code:
    def __reduce__(self):
        return print, ("ran",)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 2}, "upgrade robustlab"),
        ({"model": "os.system"}, "unknown model"),
        ({"record": Code()}, "could run code"),
        ({"format": None}, "not a robustlab model"),
        ({"state_dict": {}}, "does not fit"),
        ({"config": {}}, "whole model"),
        (None, "truncated"),
    ],
)
def test_a_bad_checkpoint_gets_one_line(run, refused, tmp_path, change, cause):
    if change:
        torch.save(torch.load(run / "model.ckpt", weights_only=True) | change, tmp_path / "bad.ckpt")
    else:
        (tmp_path / "bad.ckpt").write_bytes((run / "model.ckpt").read_bytes()[:5000])
    assert cause in refused("evaluate", tmp_path / "bad.ckpt")


def rewritten(run, folder, change):
    content = torch.load(run / "model.ckpt", weights_only=True)
    change(content)
    torch.save(content, folder / "changed.ckpt")
    return folder / "changed.ckpt"


def test_nan_logits_and_foreign_classes_get_one_line(run, refused, pictures, tmp_path):
    path = rewritten(run, tmp_path, lambda content: content["state_dict"]["main.network.0.weight"].fill_(torch.nan))
    assert "NaN" in refused("evaluate", path) and "NaN" in refused("predict", path, pictures)
    assert "none of the model's classes" in refused("evaluate", run, "--images", pictures, "--label", "giraffe")


def test_a_checkpoint_cannot_choose_where_results_go(run, tmp_path):
    elsewhere = {"out": str(tmp_path / "elsewhere")}
    evaluate(
        rewritten(run, tmp_path, lambda c: c["record"]["evaluation"]["settings"].update(elsewhere)), "--attack=clean"
    )
    assert (tmp_path / "evaluations/attacks-1/results.json").exists() and not (tmp_path / "elsewhere").exists()


def test_class_names_stay_text(run, pictures, tmp_path, capsys):
    def rename(content):
        text = json.dumps(content["config"]).replace('"Stop"', '"<script>"').replace('"Yield"', '"=1+1"')
        content["config"] = json.loads(text)

    (pictures / "stop").rename(pictures / "<script>")
    (pictures / "yield").rename(pictures / "=1+1")
    (pictures / "keep_right").rename(pictures / "<script>unknown")
    (tmp_path / "mine.yaml").write_text("attacks: [{id: '=2+2', attack: clean}]")
    flags = "--images", pictures, "--battery", tmp_path / "mine.yaml", "--out", tmp_path / "out"
    evaluate(rewritten(run, tmp_path, rename), *flags)
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;script&gt;" in page and "<script>" not in page
    assert {"<script>", "=1+1"} <= results(tmp_path / "out")["rows"][0]["per_class"].keys()
    assert "&lt;script&gt;unknown (4)" in page
    assert [row["attack"] for row in csv.DictReader((tmp_path / "out/results.csv").open())] == ["'=2+2"] * 3
