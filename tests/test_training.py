"""Objectives, recipes, resuming, several processes and W&B."""

import copy
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time

import pytest
import pytorch_lightning as pl
import torch
import yaml
from conftest import ROOT, TINY, TINY_STUDY, script

import robustlab
from datamodules import DrawnSigns
from robustlab import cli
from robustlab.attacks.core.guard import frozen
from robustlab.data.batches import Batches
from robustlab.runs.plan import read_plan
from robustlab.runs.recipes import shipped_recipes
from robustlab.runs.run import Run
from robustlab.runtime import progress
from robustlab.training import classifier
from robustlab.training.adversary import Adversary, training_images
from robustlab.training.classifier import Classifier
from robustlab.training.muon import Muon
from robustlab.training.settings import ClassifierSettings

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def fit(model, signs, steps, precision="32-true", **settings):
    torch.manual_seed(0)
    module = Classifier(model.train(), **ClassifierSettings(**settings).arguments())
    quiet = {
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    pl.Trainer(accelerator="cpu", max_steps=steps, precision=precision, **quiet).fit(
        module, Batches(signs.train, 32, train=True)
    )
    return module


def rows(folder):
    kept = ("model", "attack", "threat", "n", "clean", "robust", "per_class")
    return [{key: row[key] for key in kept} for row in json.loads((folder / "results.json").read_text())["rows"]]


def same_weights(first, second):
    first, second = robustlab.load(first).state_dict(), robustlab.load(second).state_dict()
    return all(torch.equal(first[name].nan_to_num(), second[name].nan_to_num()) for name in first)


@pytest.mark.parametrize("objective", ["pgd", "trades", "mart", "fast", "doa"])
def test_each_objective_hardens_the_model(model, signs, batch, objective):
    attack = "occlusion:size=7,stride=4,steps=10" if objective == "doa" else "pgd:eps=10/255,steps=10"
    before = robustlab.evaluate(model, batch, [attack]).rows[0]["robust"]
    fit(model, signs, 30 if objective == "doa" else 100, objective=objective, adversary=Adversary("10/255", steps=2))
    assert robustlab.evaluate(model, batch, [attack]).rows[0]["robust"] > before + 0.1


def test_a_long_training_attack_finds_the_models_own_examples_and_leaves_it_alone(model, batch):
    before, found = copy.deepcopy(model.state_dict()), []
    for victim in model, model.forward:  # only a module is copied and folded
        torch.manual_seed(0)
        with frozen(model):
            found.append(training_images(victim, *batch, "pgd:eps=8/255,steps=10"))
    assert ((found[0] - found[1]).abs() > 1e-6).float().mean() < 0.01
    assert all(torch.equal(before[name], value) for name, value in model.state_dict().items())


def test_eps_rises_over_the_ramp(model, signs, monkeypatch):
    strengths, loss = [], classifier.BatchLoss
    monkeypatch.setattr(classifier, "BatchLoss", lambda *args: strengths.append(loss(*args).strength) or loss(*args))
    fit(model, signs, 4, objective="pgd", adversary=Adversary(0.1, steps=1, ramp=0.5))
    assert strengths == [0, 0.5, 1, 1]


def test_fast_training_falls_back_on_pgd_when_single_steps_stop_working(model, signs, monkeypatch):
    monkeypatch.setattr(classifier, "single_step", lambda model, images, *args, **options: images)
    assert fit(model, signs, 21, objective="fast", adversary=Adversary("16/255", ramp=0)).guarded_until > 21


def test_weights_change_under_mixed_precision(model, signs):
    before = [weight.clone() for weight in model.parameters()]
    fit(model, signs, 2, "bf16-mixed", objective="trades", adversary=Adversary(steps=1), weight_decay=0)
    assert all(not torch.equal(old, new) for old, new in zip(before, model.parameters(), strict=True))


@pytest.mark.parametrize("recipe", [name for name in shipped_recipes() if not name.endswith(("demo", "transfer"))])
def test_every_recipe_trains_what_it_says_when_shortened(recipe, tmp_path, monkeypatch):
    fitted, fit = {}, Run.fit

    def watched(run, stage, module, *rest):
        before = copy.deepcopy(module.model.state_dict())
        fit(run, stage, module, *rest)
        moved = [key for key, value in module.model.state_dict().items() if not value.allclose(before[key], 0, 0, True)]
        fitted[stage] = module.hparams, [key for key in moved if "weight" in key]

    monkeypatch.setattr(Run, "fit", watched)
    flags = ["--data.name=drawn-signs", "--data.train_size=6", "--data.val_size=2", "--data.test_size=2"]
    flags += ["--trainer.max_steps=1", "--evaluation.battery=null", "--evaluation.attacks=[clean]"]
    if recipe.startswith("classifier"):
        flags += ["--main.width=2"]
    elif recipe.startswith("kemlp"):
        flags += ["--main.network=compact", "--sensors.network=compact"] * recipe.endswith("imagenette")
        flags += ["--main.width=2", *["--sensors.width=2"] * (not recipe.endswith(("pgd", "rival", "masked")))]
        flags += ["--rules=signs-robust"] * recipe.endswith(
            ("43", "cifar10", "imagenette")
        )  # their own name other classes
    else:
        flags += ["--normal.width=2", "--normal.start_from=null", "--trials.count=1", "--analysis.gamma=0"]
        flags += ["--analysis.features=64", "--protocol.attack=fgsm:eps=0.1"]
    cli.main(["train", recipe, *flags, f"--out={tmp_path}"])
    study = read_plan(recipe).study
    stages = {name: getattr(study, name) for name in ("main", "sensors", "normal", "robust") if hasattr(study, name)}
    for stage, settings in stages.items():
        hparams, moved = fitted[stage]
        assert moved and (hparams.optimizer, hparams.rate) == (settings.optimizer, settings.rate)
        assert stage != "sensors" or all(key.startswith(("sensors.", "graph.rule_weights")) for key in moved)
        stored = stage == "robust" and study.protocol.stored
        assert stage == "sensors" or hparams.objective == ("plain" if stored else settings.objective)
    data = DrawnSigns(6, 2, 2)
    data.setup()
    right = robustlab.load(tmp_path)(data.test.images / 255).argmax(1) == data.test.labels
    assert (rows(tmp_path)[0]["n"], rows(tmp_path)[0]["clean"]) == (2, right.float().mean())


@pytest.mark.parametrize(
    ("finished", "flags", "moments"),
    [
        ("run", TINY, ["main/last.ckpt", "sensors/last.ckpt", "sensors/model.ckpt"]),
        (
            "study",
            TINY_STUDY,
            ["normal/last.ckpt", "robust/last.ckpt", "back-3-trial-1/last.ckpt", "score-3-tuned/result.pt"],
        ),
    ],
    ids=["kemlp", "semirobust"],
)
def test_a_run_killed_in_each_stage_resumes_to_the_same_weights(request, tmp_path, finished, flags, moments):
    command = [sys.executable, "train.py", *flags, f"--out={tmp_path}"]
    for awaited in moments:
        with subprocess.Popen([*command, "--resume"], cwd=ROOT, stderr=subprocess.DEVNULL) as process:
            while not (tmp_path / "stages" / awaited).exists():
                assert process.poll() is None
                time.sleep(0.002)
            process.send_signal(signal.SIGKILL)
        assert not (tmp_path / "model.ckpt").exists()
    assert "finished earlier" in script(*command[1:], SLURM_RESTART_COUNT="1").stderr  # a requeued job needs no flag
    expected = request.getfixturevalue(finished)
    assert same_weights(expected, tmp_path) and rows(tmp_path) == rows(expected)
    panels = [json.loads((folder / "results.json").read_text())["panels"] for folder in (expected, tmp_path)]
    assert len({json.dumps(each | {"Training time": None}) for each in panels}) == 1


def test_two_torchrun_nodes_count_each_image_once(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    path = f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"
    shared = os.environ | {"NODES": "2", "GPUS": "1", "FIRST_NODE": "127.0.0.1", "PORT": port, "PATH": path}
    command = ["bash", "examples/torchrun.sh", *TINY_STUDY, f"--out={tmp_path}"]
    nodes = [subprocess.Popen(command, cwd=ROOT, env=shared | {"NODE": node}) for node in "01"]
    try:
        assert [node.wait(240) for node in nodes] == [0, 0]
    finally:
        for node in nodes:
            node.terminate()
    cli.main(["evaluate", str(tmp_path), "--trainer.accelerator=cpu"])
    assert rows(tmp_path / "evaluations/again-1") == rows(tmp_path) and rows(tmp_path)[0]["n"] == 121


def wandb_records(folder):
    from wandb.proto.wandb_internal_pb2 import Record

    (path,) = folder.glob("wandb/offline-run-*/*.wandb")
    content, position, payload, records = path.read_bytes(), 7, b"", []
    while position + 7 <= len(content):  # LevelDB's log format: 32 KiB blocks of checksum, length, kind and bytes
        if -position % 32768 in range(1, 7):
            position += -position % 32768
        length, kind = int.from_bytes(content[position + 4 : position + 6], "little"), content[position + 6]
        payload, position = payload + content[position + 7 : position + 7 + length], position + 7 + length
        if kind in (1, 4):
            records.append(Record.FromString(payload))
            payload = b""
    return records


def test_two_processes_train_log_once_and_agree_with_one(tmp_path):
    attacks = '--evaluation.attacks=["pgd:eps=8/255,steps=3","certify-smoothing:sigma=0.03,eps=0.02,samples=50"]'
    done = script(
        "train.py",
        *TINY,
        attacks,
        "--sensors.average=0.5",
        "--trainer.devices=2",
        f"--out={tmp_path}",
        WANDB_MODE="online",
    )
    assert done.stdout.count("Accuracy in %") == 1 and "logging offline" in done.stderr
    cli.main(["evaluate", str(tmp_path), "--batch_size=4", "--trainer.accelerator=cpu"])
    assert rows(tmp_path / "evaluations/again-1") == rows(tmp_path) and rows(tmp_path)[0]["n"] == 25

    records = wandb_records(tmp_path)
    assert {"seed", "sensors", "data"} <= {item.key for record in records for item in record.run.config.update}
    steps = [{(item.nested_key or [item.key])[0] for item in record.history.item} for record in records]
    for name in ("results", "examples", "rule-weights", "adaptive/pgd:eps=8_255,steps=3/pipeline/robust"):
        assert sum(f"test/{name}" in step for step in steps) == 1
    assert sum("sensors/val/adaptive/pgd-8/pipeline/weighted" in step for step in steps) == 3
    assert sum("test/adaptive/pgd:eps=8_255,steps=3/pipeline/reliable" in step for step in steps) == 1


def test_a_failing_wandb_harms_nothing(run, tmp_path, monkeypatch, capsys):
    import wandb

    monkeypatch.setattr(wandb, "init", lambda **options: 1 / 0)
    config = yaml.safe_load((run / "config.yaml").read_text())
    assert config["sensors"]["width"] == 8
    cli.main(["train", os.fspath(run / "config.yaml"), "--wandb.mode=offline", f"--out={tmp_path}"])
    assert "W&B failed" in capsys.readouterr().err
    assert same_weights(run, tmp_path) and (tmp_path / "metrics.jsonl").exists()


def test_muon_takes_steps_of_one_size_in_every_direction_and_resumes():
    def start():
        torch.manual_seed(0)
        layer = torch.nn.Conv2d(4, 6, 3).to(memory_format=torch.channels_last)
        return layer, Muon(list(layer.parameters()), {layer.weight}, 0.01, 0)

    def step(layer, optimizer):
        optimizer.zero_grad()
        optimizer.step(lambda: (layer(images) ** 2 * 2.0 ** torch.arange(6)[:, None, None]).sum().backward())

    images, (layer, optimizer), (other, resumed) = torch.randn(32, 4, 5, 5), start(), start()
    step(layer, optimizer)
    sizes = torch.linalg.svdvals((layer.weight - other.weight).flatten(1)) / (0.2 * 0.01 * 6)
    assert sizes.min() > 0.6 and sizes.max() < 1.25
    assert torch.allclose((layer.bias - other.bias).abs(), torch.tensor(0.01), atol=1e-4)  # AdamW's first step
    other.load_state_dict(layer.state_dict())
    resumed.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    step(layer, optimizer)
    step(other, resumed)
    assert torch.equal(layer.weight, other.weight)


def test_progress_in_a_log_file_is_plain_lines(capsys):
    with progress.bar("outer", 2), progress.bar("inner", 5) as inner:
        inner.delay = 0
        inner.update(3)
        inner.refresh()
        progress.say("between")
    assert re.fullmatch(r"  inner: 3/5, [\d:]+\nbetween\n", capsys.readouterr().err)
