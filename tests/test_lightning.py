"""Our modules, DataModules and loss in a bare Trainer, under each of Lightning's two packages."""

import copy
import importlib.util
import json
import re
import runpy
import sys
from pathlib import Path

import pytest
import pytorch_lightning as pl
import torch
from conftest import ROOT, TINY_STUDY, script
from test_callback import QUIET
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

import datamodules
import kemlp
import robustlab
import semirobust
from robustlab.runtime import ranks

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
PGD = "pgd:eps=8/255,steps=2"

PROGRAM = """
import sys
import {package} as L
import datamodules, robustlab, torch

torch.manual_seed(0)
data = datamodules.DrawnSigns(360, 48, 48, batch_size=24)
module = robustlab.Classifier("compact", objective="pgd", attack="pgd:eps=8/255,steps=2", width=8, contrast=True)
best = robustlab.BestRobustCheckpoint()
place = dict(accelerator="cpu", default_root_dir=sys.argv[1])
trainer = L.Trainer(max_epochs=3, callbacks=[robustlab.RobustAccuracy(), best], **place)
trainer.fit(module, datamodule=data)
assert trainer.global_step == 3 * 15 and trainer.callback_metrics["val/accuracy"] > 0.3
images, labels = next(iter(data.test_dataloader()))
trainer.test(datamodule=data, ckpt_path="best")
assert trainer.ckpt_path == best.best_model_path
for loaded in robustlab.load(best.best_model_path), robustlab.Classifier.load_from_checkpoint(best.best_model_path):
    assert torch.equal(loaded.eval()(images), module.eval()(images))
assert robustlab.adversarial_loss(module, images, labels, "pgd:eps=8/255,steps=10", "trades").requires_grad

import {other} as Other

class Theirs(Other.LightningModule):
    def validation_step(self, batch): pass

def refused(work):
    try:
        work(lambda *callbacks: Other.Trainer(logger=False, callbacks=list(callbacks), **place))
    except (TypeError, ValueError) as error:
        assert "{package}" in str(error) and "{other}" in str(error) and "\\n" not in str(error), error
    else:
        raise AssertionError("the two packages were mixed without a word")

refused(lambda trainer: trainer().fit(module, datamodule=data))
refused(lambda trainer: trainer().validate(Theirs(), data))
refused(lambda trainer: trainer().validate(Theirs(), datamodule=data))
for callback in best, robustlab.RobustAccuracy(), robustlab.FrozenFrontCheck():
    refused(lambda trainer: trainer(callback).validate(Theirs(), [(images, labels)]))
"""


@pytest.mark.parametrize("order", [1, -1], ids=["lightning.pytorch", "pytorch_lightning"])
def test_either_package_works_and_mixing_them_is_refused(tmp_path, order):
    if not importlib.util.find_spec("lightning"):
        pytest.skip("the lightning package is not installed")
    package, other = ["lightning.pytorch", "pytorch_lightning"][::order]
    script("-c", PROGRAM.format(package=package, other=other), tmp_path)


@pytest.mark.real_data
@pytest.mark.parametrize("package", ["lightning.pytorch", "pytorch_lightning"])
def test_the_first_example_of_the_api_reference_runs_as_written(real_data, tmp_path, package):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.DOTALL)[1]
    code = code.replace("import lightning.pytorch as L", f"import {package} as L")
    start = (
        f"import os; os.chdir({str(tmp_path)!r}); root = {str(real_data('layout-samples.zip') / 'gtsrb-kaggle')!r}\n"
    )
    script(
        "-c",
        f"{start}{code}\nassert 'val/accuracy' in trainer.callback_metrics and loss > 0 and model.class_names",
    )


def fit(module, *data, epochs=1, **options):
    trainer = pl.Trainer(accelerator="cpu", max_epochs=epochs, **QUIET | options)
    trainer.fit(module, *data)
    return trainer


def test_a_named_network_is_sized_from_a_plain_loader_and_logs_its_accuracy(batch):
    loader = DataLoader(TensorDataset(batch[0][:, :1, :16, :16], batch[1] % 5), 10)
    trainer = fit(module := robustlab.Classifier("lenet", width=2), loader, loader)
    right = module.eval()(loader.dataset.tensors[0]).argmax(1) == batch[1] % 5
    assert module.model.shape == [1, 16, 16] and len(module.model.class_names) == 5
    assert trainer.callback_metrics["val/accuracy"] == pytest.approx(right.float().mean())


def test_every_module_reloads_itself_from_plain_values(model, signs, batch, tmp_path):
    pipeline = kemlp.build_pipeline(model, width=4)
    modules = [kemlp.SensorTraining(pipeline, PGD, joint=2), kemlp.GraphTraining(pipeline, bias=True)]
    modules += [
        semirobust.Subnetwork(copy.deepcopy(model), 2, attack=[PGD, "fog:eps=1,steps=1"], augment=robustlab.Augment())
    ]
    for module, prefix in zip(modules, ("sensors.", "graph.", ("network.13", "network.15")), strict=True):
        before = copy.deepcopy(module.model.state_dict())
        trainer = fit(module, signs.val_dataloader(), signs.val_dataloader(), epochs=2)
        moved = [key for key, value in module.model.state_dict().items() if not value.allclose(before[key], 0, 0, True)]
        assert moved and all(key.startswith(prefix) for key in moved) and "val/accuracy" in trainer.callback_metrics
        trainer.save_checkpoint(tmp_path / "saved.ckpt")
        assert json.dumps(torch.load(tmp_path / "saved.ckpt", weights_only=True)["hyper_parameters"])
        again = type(module).load_from_checkpoint(tmp_path / "saved.ckpt")
        assert again.hparams == module.hparams
        for loaded in again.eval(), robustlab.load(tmp_path / "saved.ckpt"):
            assert torch.equal(loaded(batch[0]), module.eval()(batch[0]))


def test_a_network_of_your_own_is_given_again_to_reload(signs, batch, tmp_path):
    def network():
        return nn.Sequential(nn.Flatten(), nn.Linear(3072, 12))

    fit(module := robustlab.Classifier(network()), signs.val_dataloader()).save_checkpoint(
        path := tmp_path / "own.ckpt"
    )
    assert torch.equal(robustlab.Classifier.load_from_checkpoint(path, network=network())(batch[0]), module(batch[0]))
    for opening in robustlab.load, robustlab.Classifier.load_from_checkpoint:
        with pytest.raises(robustlab.UserError, match="network="):
            opening(path)


def test_the_graph_learns_by_gradient_what_the_exact_fit_solves(run, signs):
    exact, learnt = (kemlp.GraphTraining(robustlab.load(run), l2=0.01, rate=0.1) for _ in range(2))
    exact.fit_exactly(signs.val)
    learnt.model.graph.rule_weights.data.fill_(1)
    fit(learnt, signs.val_dataloader(), epochs=100)
    assert torch.allclose(learnt.model.graph.rule_weights, exact.model.graph.rule_weights, atol=0.05)
    assert (exact.model.graph.rule_weights - 1).abs().max() > 0.3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"objective": "plain", "attack": PGD}, "uses no attack"),
        ({"objective": "pgd", "trades_weight": 1}, "no trades_weight"),
        ({"objective": "fast", "attack": "fog:eps=1"}, "one L-inf attack"),
        ({"ramp": 0.5}, "needs an attack"),
        ({"drops": [0.5]}, "tenfold"),
        ({"network": nn.Identity(), "width": 8}, "given by name"),
        ({"objective": "trade"}, "did you mean 'trades'"),
        ({"network": "compcat"}, "did you mean 'compact'"),
    ],
)
def test_no_argument_is_silently_ignored(arguments, cause):
    with pytest.raises(robustlab.UserError, match=cause):
        robustlab.Classifier(**arguments)


def seen_by(model, work):
    """The last batch that the model was given."""
    seen = []
    with model.register_forward_pre_hook(lambda _, given: seen.append(given[0].detach().clone())):
        work()
    return seen[-1]


@pytest.mark.parametrize("attack", ["pgd:eps=24/255,steps=6", "apgd:eps=24/255,steps=6", "strong:eps=24/255"])
def test_the_loss_attacks_every_image_in_full_with_new_noise(model, batch, attack):
    images, labels = batch[0][:12], batch[1][:12].roll(1)  # wrong already, so an attack that stops would leave them
    first, second = (
        seen_by(model, lambda: robustlab.adversarial_loss(model, images, labels, attack)) for _ in range(2)
    )
    assert ((first - images).abs() > 20 / 255).float().mean((1, 2, 3)).min() > 0.3 and (
        first - images
    ).abs().max() < 24.01 / 255
    assert attack.startswith("strong") or not torch.equal(first, second)


def test_trades_follows_its_formula_and_a_list_shares_the_batch(model, batch):
    attacks, losses = ["pgd:eps=0.5,norm=l2,steps=2", "occlusion:size=5,steps=2,search=gradient"], []
    given = seen_by(
        model, lambda: losses.append(robustlab.adversarial_loss(model, *batch, attacks, "trades", trades_weight=3))
    )
    clean, attacked = model(given).log_softmax(1).chunk(2)
    expected = F.nll_loss(clean, batch[1]) + 3 * F.kl_div(attacked, clean, reduction="batchmean", log_target=True)
    assert losses[0].item() == pytest.approx(expected.item(), rel=1e-4)
    assert ((given[48:] != batch[0]).any(1).sum((1, 2)) <= 25).sum() == 24


@pytest.mark.parametrize(
    "attack", ["gabor:eps=0.1,steps=4", "jpeg:eps=0.1,steps=1", "corruption:name=frost", "cw:steps=2,searches=1", None]
)
@pytest.mark.parametrize("objective", ["pgd", "trades"])
def test_the_loss_gives_every_weight_a_gradient_under_mixed_precision(model, batch, attack, objective):
    with torch.autocast("cpu", torch.bfloat16):
        loss = robustlab.adversarial_loss(model.train(), batch[0][:8], batch[1][:8], attack, objective)
    loss.backward()
    assert all(weight.grad.isfinite().all() and weight.grad.any() for weight in model.parameters())
    assert model.training and model.network[1].num_batches_tracked == 151


def test_a_recipe_trains_on_any_attacks(tmp_path, monkeypatch):
    from robustlab.training import adversary

    made, one = [], adversary._one_attack
    monkeypatch.setattr(adversary, "_one_attack", lambda *args: made.append(args[3].text) or one(*args))
    changes = {
        "data": {"train_size": 24, "val_size": 12, "test_size": 12},
        "trainer.max_steps": 1,
        "theory.limit": 0,
        "graph.eps": 0,
    }
    changes |= {"main": {"objective": "pgd", "attack": "pgd:eps=0.5,norm=l2"}, "evaluation.attacks": ["clean"]}
    results = robustlab.train_run(
        "kemlp/demo", changes | {"sensors.attack": ["fog:eps=1,steps=1", "occlusion"]}, out=tmp_path
    )
    assert sorted(made) == ["fog:eps=1,steps=1", "occlusion", "pgd:eps=0.5,norm=l2"] and results.folder == tmp_path


def test_a_data_module_owns_its_batches_and_fills_the_cache(pictures, tmp_path, monkeypatch):
    monkeypatch.setenv("ROBUSTLAB_CACHE", str(tmp_path / "cache"))
    (data := datamodules.ImageFolder(str(pictures), batch_size=20)).prepare_data()
    assert list((tmp_path / "cache").glob("*.uint8")) and [len(labels) for _, labels in data.test_dataloader()] == [
        20,
        20,
        8,
    ]


def two_ranks_or_one(devices, folder):
    """Deterministic adversarial training of a network without batch norm, by our module and by a user's own step."""
    pl.seed_everything(0)
    data, attack = datamodules.DrawnSigns(96, 25, 12, batch_size=24), "pgd:eps=0.2,norm=l2,steps=2,random_start=false"
    module = robustlab.Classifier(
        "lenet", "pgd", attack, width=4, optimizer="sgd", rate=0.01, ramp=0, perturbation=0.02
    )
    options = {"devices": devices, "strategy": "ddp" if devices > 1 else "auto"}
    trainer = fit(module, data, epochs=2, callbacks=[robustlab.WeightAveraging(0.9)], **options)
    wrapped = (
        nn.parallel.DistributedDataParallel(copy.deepcopy(module.model)) if devices > 1 else copy.deepcopy(module.model)
    )
    for images, labels in data.train_dataloader():
        robustlab.adversarial_loss(wrapped, images, labels, attack, perturbation=0.02).backward()
    gathered = ranks.gather_rows(torch.full((trainer.global_rank + 1, 2), trainer.global_rank == 0))
    if trainer.is_global_zero:
        gradients = [weight.grad for weight in wrapped.parameters()]
        torch.save(
            [list(module.parameters()), gradients, trainer.callback_metrics["val/loss"], gathered],
            folder / f"{devices}.pt",
        )


def test_two_ranks_train_to_the_weights_of_one_process(tmp_path):
    two_ranks_or_one(1, tmp_path)
    script(__file__, tmp_path)
    one, two = (torch.load(tmp_path / f"{devices}.pt") for devices in (1, 2))
    assert all(
        torch.allclose(a, b, atol=1e-5)
        for a, b in zip([*one[0], *one[1], one[2]], [*two[0], *two[1], two[2]], strict=True)
    )
    assert [part.tolist() for part in two[3]] == [[[True] * 2], [[False] * 2] * 2]


def test_each_rank_computes_only_its_share_of_the_front_and_pickles_no_images(tmp_path):
    (tmp_path / "spy.py").write_text(
        "import pickle, torch.distributed as dist\n"
        "from semirobust.model import front_cache\n"
        "gather, batches = dist.all_gather_object, front_cache.in_batches\n"
        "def small(values, value):\n"
        "    assert len(pickle.dumps(value)) < 5000\n"
        "    gather(values, value)\n"
        "def counted(title, data, device):\n"
        "    print(f'front of {len(data)}', flush=True)\n"
        "    return batches(title, data, device)\n"
        "dist.all_gather_object, front_cache.in_batches = small, counted\n"
    )
    flags = [
        "--protocol.stored=fgsm:eps=8/255",
        "--normal.contrast=false",
        "--trainer.devices=2",
        "--evaluation.save_images=true",
    ]
    flags += ["--trainer.max_steps=2", "--trials.count=1", "--analysis.gamma=0", f"--import={tmp_path / 'spy.py'}"]
    printed = script("train.py", *TINY_STUDY, *flags, f"--out={tmp_path / 'run'}").stdout
    assert sorted(map(int, re.findall(r"front of (\d+)", printed))) == [24, 24, 180, 180]
    assert not (tmp_path / "run/stages/.front").exists()


def test_the_ddp_strategy_is_used_on_one_device_too(tmp_path):
    code = "import robustlab, sys; from robustlab.training.module import TrainingModule as M\n"
    code += "M.on_train_start = lambda self: print(type(self.trainer.strategy).__name__)\n"
    code += "small = {'data': {'name': 'drawn-signs', 'train_size': 8}, 'evaluation.attacks': ['clean']}\n"
    code += "for name in 'auto', 'ddp':\n"
    code += (
        "    robustlab.train_run('kemlp/gtsrb-pgd', small | {'trainer.strategy': name}, out=sys.argv[1] + '/' + name)"
    )
    assert re.findall(r"\w+Strategy", script("-c", code, tmp_path).stdout) == ["SingleDeviceStrategy", "DDPStrategy"]


@pytest.mark.real_data
def test_kemlp_in_three_trainers_reaches_the_demos_accuracy(tmp_path, monkeypatch):
    """It needs no data, but takes too long for `make test`. So does the next."""
    monkeypatch.chdir(tmp_path)
    ours = runpy.run_path(str(ROOT / "examples/kemlp_in_three_trainers.py"))["results"].rows[0]
    demo = robustlab.train_run("kemlp/demo", {"evaluation.attacks": ["strong:eps=8/255"], "theory.limit": 0}).rows[0]
    assert ours["clean"] >= demo["clean"] - 0.01 and ours["robust"] >= demo["robust"] - 0.04


@pytest.mark.real_data
def test_a_frozen_front_in_three_trainers_reaches_the_demos_accuracy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ours = runpy.run_path(str(ROOT / "examples/frozen_front_in_three_trainers.py"))["rows"]
    demo = robustlab.train_run("semirobust/demo", {"analysis": {"rho": 0, "linear": 0, "gamma": 0}}).rows[0]
    assert ours["tuned"]["clean"] >= demo["clean"] - 0.01 and ours["tuned"]["robust"] >= demo["robust"] - 0.04
    assert ours["tuned"]["robust"] > ours["normal"]["robust"] + 0.1


if __name__ == "__main__":
    two_ranks_or_one(2, Path(sys.argv[1]))
