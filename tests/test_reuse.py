"""Nothing is reused unless it was made from the same weights, code, images, attack and settings."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest
import torch
import yaml
from conftest import ROOT, script
from test_training import wandb_records

import robustlab
from robustlab import cli
from robustlab.models.model import Model
from robustlab.runs.plan import read_plan

ONE = [
    "kemlp/gtsrb-pgd",
    "--main.objective=plain",
    "--main.width=8",
    "--main.batch_size=24",
    "--trainer.accelerator=cpu",
]
DRAWN = [*ONE, "--data.name=drawn-signs", "--data.train_size=360", "--data.val_size=24", "--data.test_size=24"]
CLEAN = "--evaluation.attacks=[clean]"


def robust(folder):
    return [row["robust"] for row in json.loads((folder / "results.json").read_text())["rows"]]


def logged(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def test_an_edited_attack_gets_fresh_verdicts_under_its_old_name(tmp_path):
    found = []
    for eps in 1, 64:
        (tmp_path / "mine.yaml").write_text(f"attacks: [{{id: a, attack: 'pgd:eps={eps}/255'}}]")
        flags = (
            "--main.epochs=3",
            f"--evaluation.battery={tmp_path / 'mine.yaml'}",
            f"--out={tmp_path / 'run'}",
            "--resume",
        )
        cli.main(["train", *DRAWN, *flags])
        found += robust(tmp_path / "run")
    assert found[0] > 0.3 and found[1] == 0


def test_a_run_resumes_on_moved_images_but_not_on_other_ones(pictures, tmp_path, refused):
    for split in "train", "test":
        shutil.copytree(pictures, tmp_path / "a" / split)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    words = "train", *ONE, "--data.name=folder", "--main.epochs=1", CLEAN, f"--out={tmp_path / 'run'}", "--resume"
    for root in "a", "b":
        cli.main([*words, f"--data.root={tmp_path / root}"])
    shutil.copy(pictures / "yield/02.png", tmp_path / "b/test/stop/00.png")
    assert "the test images changed" in refused(*words, f"--data.root={tmp_path / 'b'}")


def test_a_run_does_not_resume_from_other_starting_weights(signs, tmp_path, refused):
    words = "train", *DRAWN, "--main.epochs=0", f"--main.start_from={tmp_path / 'start.pt'}", CLEAN, "--resume"
    torch.save(Model("compact", signs.class_names, width=8).network.state_dict(), tmp_path / "start.pt")
    cli.main([*words, f"--out={tmp_path / 'run'}"])
    torch.save(Model("compact", signs.class_names, width=8).network.state_dict(), tmp_path / "start.pt")
    assert "main.start_from changed" in refused(*words, f"--out={tmp_path / 'run'}")


def test_results_are_not_reused_once_imported_code_changes(model, pictures, tmp_path, refused):
    (tmp_path / "sign_of_logits.py").write_text("SIGN = 1\n")
    (tmp_path / "signed_network.py").write_text(
        "import robustlab, sign_of_logits\n"
        "from robustlab.models.networks.compact import Compact\n"
        "@robustlab.register('networks', 'signed')\n"
        "class Signed(Compact):\n"
        "    def forward(self, x): return sign_of_logits.SIGN * super().forward(x)\n"
    )
    torch.save(model.network.state_dict(), tmp_path / "weights.pt")
    words = ["evaluate", str(tmp_path / "weights.pt"), "--network=signed", "--width=8", "--mean=0", "--std=1"]
    words += [
        f"--import={tmp_path / 'signed_network.py'}",
        f"--images={pictures}",
        "--attack=clean",
        f"--out={tmp_path / 'out'}",
    ]
    cli.main(words)
    cli.main(words)
    (tmp_path / "sign_of_logits.py").write_text("SIGN = -1\n")
    assert "already holds other results" in refused(*words)


def test_substitutes_are_trained_again_for_another_budget(run, tmp_path):
    folder = shutil.copytree(run, tmp_path / "run")
    for steps in 1, 1, 2:
        options = robustlab.TrainerOptions(accelerator="cpu", max_steps=steps)
        robustlab.evaluate_run(folder, ["fgsm:eps=0.1"], threat="transfer-main", trainer=options)
    assert len(list(folder.glob("stages/substitute-*"))) == 2


def test_sigterm_is_a_failure_with_a_line_on_how_to_resume(tmp_path):
    command = [sys.executable, "train.py", *DRAWN, "--main.epochs=500", CLEAN, f"--out={tmp_path}"]
    with subprocess.Popen(
        command, cwd=ROOT, stderr=subprocess.PIPE, text=True, env=os.environ | {"WANDB_MODE": "offline"}
    ) as process:
        while not (tmp_path / "stages/main/last.ckpt").exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)
        last = process.communicate()[1].splitlines()[-1]
    assert process.returncode == 143 and f"--out {tmp_path} --resume" in last
    assert [record.exit.exit_code for record in wandb_records(tmp_path) if record.HasField("exit")] == [143]


def test_an_offline_evaluation_resumes_the_wandb_run(run, tmp_path, monkeypatch):
    import wandb

    opened, init = [], wandb.init
    monkeypatch.setattr(wandb, "init", lambda **options: opened.append(options) or init(**options))
    cli.main(["train", *DRAWN, "--main.epochs=1", CLEAN, "--wandb.mode=offline", f"--out={tmp_path}"])
    cli.main(["evaluate", str(tmp_path), "--wandb.mode=offline"])
    assert [(options["id"], options["resume"]) for options in opened] == [(opened[0]["id"], "allow")] * 2


def test_the_sweeps_metric_is_the_fitted_pipelines(run):
    name = yaml.safe_load((ROOT / "examples/sweep.yaml").read_text())["metric"]["name"]
    assert name.startswith("graph/val/") and sum(name in line for line in logged(run)) == 1


@pytest.mark.parametrize(("length", "steps"), [("--main.epochs=9", 9 * 15), ("--trainer.max_steps=125", 125)])
def test_the_end_of_a_stage_is_validated(tmp_path, length, steps):
    cli.main(["train", *DRAWN, "--main.width=2", length, CLEAN, f"--out={tmp_path}"])
    assert max(line["main/step"] for line in logged(tmp_path) if "main/val/accuracy" in line) == steps - 1


def test_one_process_is_rank_zero_whatever_slurm_calls_it(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SLURM_PROCID", "1")
    monkeypatch.chdir(tmp_path)
    cli.main(["train", *DRAWN, "--main.epochs=1", CLEAN, "--out=run"])
    assert os.listdir(tmp_path) == ["run"] and robust(tmp_path / "run") and "Run folder" in capsys.readouterr().err


def test_the_papers_tables_are_rebuilt_on_two_ranks(run, tmp_path):
    words = "--tables 4 --models plain --limit 12 --trainer.devices=2".split()  # noqa: SIM905
    assert script("-m", "kemlp.tables", run, f"--out={tmp_path}", *words).stdout.count("Table 4") == 1
    alone = robustlab.evaluate_run(tmp_path / "a-plain", ["corruption:name=fog,severity=5"], limit=12)
    assert robust(tmp_path / "a-plain/table-4")[0] == alone.rows[0]["robust"]


def test_a_diverging_run_says_so(tmp_path, capsys):
    with pytest.raises(SystemExit):
        cli.main(["train", *DRAWN, "--main.rate=1e12", "--main.epochs=2", CLEAN, f"--out={tmp_path}"])
    assert "training diverged in stage main" in capsys.readouterr().err.splitlines()[-1]


def plan_of(text, folder):
    (folder / "mine.yaml").write_text(text)
    return read_plan(folder / "mine.yaml")


@pytest.mark.parametrize(
    "text", ["main:\n  # epochs: 3", "main:\n  objective:\n  epochs:", "main: null", "data:\ntrainer:"]
)
def test_an_empty_key_inherits(tmp_path, text):
    assert plan_of(f"extends: kemlp/gtsrb-pgd\n{text}\n", tmp_path).config() == read_plan("kemlp/gtsrb-pgd").config()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("main: {epochs: null}", "main.epochs needs a value"),
        ("main: {objective: null}", "main.objective needs a value"),
        ("main: {epochs: 110, drops: [100, 105]}", "only with 'decay: tenfold'"),
        ("main: {epochs: 10, decay: tenfold, drops: [100]}", "epochs below 10"),
        ("main: {objective: plain, attack: 'fog:eps=1'}", "uses no attack"),
    ],
)
def test_a_setting_that_would_be_lost_is_refused(tmp_path, text, cause):
    with pytest.raises(robustlab.UserError, match=cause):
        plan_of(f"extends: kemlp/gtsrb-pgd\n{text}\n", tmp_path)


def test_drops_may_be_epochs(tmp_path):
    plan = plan_of("extends: kemlp/gtsrb-pgd\nmain: {epochs: 110, decay: tenfold, drops: [100, 105]}", tmp_path)
    module = robustlab.Classifier(**plan.study.main.arguments())
    module._total_steps = 1100
    assert [module._rate_share(step) for step in (999, 1000, 1049, 1050)] == pytest.approx([1, 0.1, 0.1, 0.01])
