"""`make gpu-check`: every attack and stage on a GPU, against the CPU's answers. With no GPU it fails."""

import copy
import json

import pytest
import torch
from conftest import TINY, TINY_STUDY
from test_attack_contract import SPECS

import kemlp
import robustlab
from robustlab import cli

pytestmark = pytest.mark.gpu
GRABCUT = ["--sensors.views=grabcut", "--sensors.adversary.eps=0", "--sensors.digit_reader=true", "--graph.hard=true"]
GRABCUT += [
    "--sensors.limit=96",
    "--sensors.iterations=1",
    "--graph.eps=0",
    "--evaluation.limit=8",
    "--evaluation.calls=4",
]


@pytest.fixture(autouse=True)
def gpu():
    assert torch.cuda.is_available(), "gpu-check needs a CUDA GPU"


@pytest.mark.parametrize("spec", SPECS)
def test_attacks_agree_with_the_cpu_in_fp32_and_under_bf16(model, batch, spec):
    def survivors(network):
        return robustlab.evaluate(network, batch, [spec]).verdicts["main", spec, "none" if blind else "adaptive"].robust

    blind = spec.startswith(("clean", "sticker", "corruption"))
    expected, on_gpu = survivors(model), copy.deepcopy(model).cuda()
    allowed = 5 if spec.startswith("torchattacks") else 1  # its random numbers depend on the device
    assert (survivors(on_gpu) != expected).sum() <= allowed
    with torch.autocast("cuda", torch.bfloat16):
        assert (survivors(on_gpu) != expected).sum() <= allowed


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
@pytest.mark.parametrize("design", ["plain", "pgd", "trades", "fast", "doa", "grabcut"])
def test_stages_train_and_their_figures_hold_on_the_cpu(tmp_path, design, precision):
    flags = GRABCUT if design == "grabcut" else [f"--main.objective={design}", "--main.adversary.steps=2"]
    battery = tmp_path / "battery.yaml"
    threats = ["adaptive", "main", *["transfer-main", "transfer-pipeline"] * (design == "plain")]
    battery.write_text(json.dumps({"attacks": [{"attack": "pgd:eps=8/255,steps=3", "threat": threats}]}))
    flags = [*flags, "--evaluation.attacks=[]", f"--evaluation.battery={battery}", f"--trainer.precision={precision}"]
    cli.main(["train", *TINY, *flags, "--trainer.accelerator=gpu", f"--out={tmp_path / 'run'}"])
    cli.main(["evaluate", str(tmp_path / "run"), "--trainer.accelerator=cpu", f"--out={tmp_path / 'cpu'}"])
    on_gpu, on_cpu = (json.loads((tmp_path / name / "results.json").read_text()) for name in ("run", "cpu"))
    assert on_gpu["device"] != "cpu" and on_gpu["rows"][1]["clean"] > 0.3
    for ours, theirs in zip(on_gpu["rows"], on_cpu["rows"], strict=True):
        assert ours["clean"] == theirs["clean"]
        assert abs(ours["robust"] - theirs["robust"]) * ours["n"] <= (2.01 if design == "grabcut" else 1.01)


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
@pytest.mark.parametrize("stored", ["null", "pgd:eps=8/255,steps=3"])
def test_the_subnetwork_study_trains_and_its_figure_holds_on_the_cpu(tmp_path, stored, precision):
    flags = [f"--protocol.stored={stored}", "--normal.contrast=false", f"--trainer.precision={precision}"]
    cli.main(["train", *TINY_STUDY, *flags, "--trainer.accelerator=gpu", f"--out={tmp_path / 'run'}"])
    cli.main(["evaluate", str(tmp_path / "run"), "--trainer.accelerator=cpu", f"--out={tmp_path / 'cpu'}"])
    on_gpu, on_cpu = (json.loads((tmp_path / name / "results.json").read_text()) for name in ("run", "cpu"))
    assert on_gpu["device"] != "cpu" and on_gpu["rows"][0]["clean"] > 0.3 and on_gpu["panels"]["Gamma by layer"]
    assert on_gpu["rows"][0]["robust"] == pytest.approx(on_cpu["rows"][0]["robust"], abs=0.01)


@pytest.mark.parametrize("spec", ["certify-patch:size=3", "certify-smoothing:sigma=0.05,eps=0.05,samples=2000"])
@pytest.mark.parametrize("local", [False, True])
def test_certificates_agree_with_the_cpu(model, batch, spec, local):
    model = kemlp.build_certified_pipeline(model, width=8) if local else model
    rows = [robustlab.evaluate(each, batch, [spec]).rows[0] for each in (model, copy.deepcopy(model).cuda())]
    assert rows[1]["robust"] == pytest.approx(rows[0]["robust"], abs=0.05 * ("smoothing" in spec))
