"""MART, weight perturbation and averaging, extra images, the best epoch, and what recipes start from."""

import copy

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
import yaml
from test_callback import QUIET
from torch import nn
from torch.nn import functional as F

import robustlab
import semirobust
from robustlab import UserError, cli
from robustlab.callbacks import best_epoch
from robustlab.data.batches import Batches
from robustlab.data.split import Split
from robustlab.models import checkpoint
from robustlab.runs.extra import read_extra
from robustlab.runs.plan import read_plan
from robustlab.training import objectives

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SHORT = ["kemlp/gtsrb-pgd", "--data.name=drawn-signs", "--data.train_size=48", "--data.val_size=12"]
SHORT += ["--data.test_size=2", "--main.width=4", "--main.batch_size=24", "--evaluation.attacks=[clean]"]


@pytest.fixture
def attacked(batch, monkeypatch):
    images = (batch[0] + 0.1 * torch.randn_like(batch[0])).clamp(0, 1)
    monkeypatch.setattr(objectives, "training_images", lambda *_: images)
    return images


def test_mart_follows_its_formula(model, batch, attacked):
    (images, labels), rows = batch, torch.arange(48)
    p, q = model(images).softmax(1), model(attacked).softmax(1)
    rival = q.where(~F.one_hot(labels).bool(), 0).amax(1)
    expected = -q[rows, labels].log() - (1.0001 - rival).log() + 5 * (p * (p / q).log()).sum(1) * (1 - p[rows, labels])
    loss = robustlab.adversarial_loss(model, *batch, objective="mart", trades_weight=5)
    assert loss.item() == pytest.approx(expected.mean().item(), rel=1e-4)


def test_generalised_cross_entropy_follows_its_formula_and_rises_from_the_usual_loss(model, batch):
    logits, labels = model(batch[0]), batch[1].roll(1)
    p = logits.softmax(1)[torch.arange(48), labels]
    assert objectives.cross_entropy(logits, labels, 0, 0.7).item() == pytest.approx(((1 - p**0.7) / 0.7).mean().item())
    usual = F.cross_entropy(logits, labels, label_smoothing=0.1).item()
    assert objectives.cross_entropy(logits, labels, 0.1, 1e-6).item() == pytest.approx(usual, rel=1e-4)
    module, seen = robustlab.Classifier(model, gce=0.8), []
    watch = pl.callbacks.LambdaCallback(on_train_batch_start=lambda *_: seen.append(module.gce))
    pl.Trainer(accelerator="cpu", max_epochs=1, callbacks=[watch], **QUIET).fit(
        module, Batches(Split(*batch), 12, train=True)
    )
    assert seen == pytest.approx([0, 0.4, 0.8, 0.8])
    with pytest.raises(UserError, match="the trades objective has no gce"):
        robustlab.Classifier(model, "trades", gce=0.7)


@pytest.mark.parametrize("objective", ["pgd", "trades"])
def test_weight_perturbation_takes_the_papers_step(model, batch, attacked, objective):
    def gradients(network, **options):
        loss = robustlab.adversarial_loss(network.train(), *batch, objective=objective, **options)
        return loss, torch.autograd.grad(loss, list(network.parameters()))

    before, moved = copy.deepcopy(model), copy.deepcopy(model)
    usual, slopes = gradients(copy.deepcopy(model))
    for weight, slope in zip(moved.parameters(), slopes, strict=True):
        weight.data += 0.02 * weight.norm() * slope / slope.norm() if weight.ndim > 1 else 0
    (expected, wanted), (loss, found) = gradients(moved), gradients(model, perturbation=0.02)
    assert usual < loss and loss.item() == pytest.approx(expected.item(), rel=1e-4)
    assert all(torch.allclose(a, b, atol=1e-4, rtol=1e-3) for a, b in zip(found, wanted, strict=True))
    assert all(map(torch.equal, model.parameters(), before.parameters()))
    assert all(torch.allclose(a, b, atol=1e-5) for a, b in zip(model.buffers(), moved.buffers(), strict=True))


def test_the_average_is_what_is_measured_and_kept_and_a_front_stays_exact(model, signs):
    front, averages, measured = copy.deepcopy(model.network[0].weight), [], []

    class Watch(pl.Callback):
        def on_train_batch_end(self, trainer, *_):
            weight, share = model.network[-1].weight.detach().clone(), max(0.5, 9 / (9 + trainer.global_step))
            averages.append(averages[-1].lerp(weight, share) if averages else weight)

        def on_validation_epoch_end(self, *_):
            measured.append(model.network[-1].weight.detach().clone())

    module = semirobust.Subnetwork(model, 2, decay="constant", rate=0.05)
    callbacks = [robustlab.WeightAveraging(0.5), Watch()]
    trainer = pl.Trainer(accelerator="cpu", max_epochs=1, callbacks=callbacks, **QUIET)
    trainer.fit(module, Batches(signs.test, 4, train=True), Batches(signs.val, 48, train=False))
    assert all(torch.allclose(each, averages[-1], atol=1e-6) for each in (measured[-1], model.network[-1].weight))
    assert torch.equal(model.network[0].weight, front)


def test_every_tool_survives_a_resume_and_the_best_epoch_is_kept(tmp_path, signs, monkeypatch):
    np.savez(
        tmp_path / "extra.npz", image=signs.train.images[100:140].permute(0, 2, 3, 1), label=signs.train.labels[100:140]
    )
    flags = [*SHORT, "--main.epochs=4", "--main.decay=constant", "--main.objective=mart", "--main.average=0.9"]
    flags += ["--main.perturbation=0.01", "--main.perturbation_from=0.3", f"--main.extra={tmp_path}/extra.npz"]
    consider, weights = best_epoch.BestEpoch.consider, {}

    def scripted(callback, trainer, epochs):
        if epochs == 3 and len(weights) == 6:
            weights["stopped"] = None
            raise UserError("stopped")

        def measure():
            weights[len(weights)] = copy.deepcopy(trainer.lightning_module.model.state_dict())
            return [0.1, 0.7, 0.2, 0.3][epochs - 1]

        callback.measure = measure
        consider(callback, trainer, epochs)

    monkeypatch.setattr(best_epoch.BestEpoch, "consider", scripted)
    cli.main(["train", *flags, f"--out={tmp_path}/whole"])
    with pytest.raises(SystemExit):
        cli.main(["train", *flags, f"--out={tmp_path}/resumed"])
    cli.main(["train", *flags, f"--out={tmp_path}/resumed", "--resume"])
    for folder in "whole", "resumed":
        kept = checkpoint.read(tmp_path / folder / "stages/main")
        assert kept.record["summary"]["best epoch"] == 2
        assert all(torch.equal(value, weights[1][key]) for key, value in kept.model.state_dict().items())
    assert all(torch.equal(value, weights[8][key]) for key, value in weights[3].items())


def test_extra_images_fill_their_share_and_never_include_held_out_ones(signs, tmp_path):
    images = torch.cat([signs.test.images[:3], signs.val.images[:2], torch.zeros(4, 3, 32, 32, dtype=torch.uint8)])
    np.savez(tmp_path / "a.npz", image=images.permute(0, 2, 3, 1), label=np.full(9, 5))
    np.savez(tmp_path / "b.npz", X=images / 255, Y=np.full((9, 1), 5.0))
    first, second = (read_extra(str(tmp_path / name), signs) for name in ("a.npz", "b.npz"))
    assert len(first) == 4 and first.digest() == second.digest()
    batches = list(Batches(signs.train[:80], 20, train=True, extra=first, share=0.3))
    assert [labels[images.amax((1, 2, 3)) == 0].tolist() for images, labels in batches] == [[5] * 6] * 4


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"pictures": np.zeros(3)}, "arrays called image and label"),
        ({"image": np.zeros((2, 32, 32, 3), np.uint8), "label": np.array([0, 12])}, "from 0 to 11"),
        ({"image": np.full((2, 32, 32, 3), 200.0), "label": np.array([0, 1])}, "uint8, or floats"),
        ({"image": np.zeros((2, 16, 16, 3), np.uint8), "label": np.array([0, 1])}, "shape"),
        ({"image": np.array([{}]), "label": np.array([0])}, "plain arrays"),
    ],
)
def test_a_bad_file_of_extra_images_is_refused(signs, tmp_path, arrays, cause):
    np.savez(tmp_path / "extra.npz", **arrays)
    with pytest.raises(UserError, match=cause):
        read_extra(str(tmp_path / "extra.npz"), signs)


def test_a_new_recipe_starts_plain_and_a_stored_one_keeps_its_meaning(tmp_path):
    (tmp_path / "new.yaml").write_text("study: classifier\ndata: {name: cifar10}\nmain: {objective: pgd}")
    new = read_plan(tmp_path / "new.yaml", flags=["--main.augment.mirror=0.5"]).study.main
    assert (new.augment.warp, new.augment.light, new.balance, new.keep) == (0, 0, 0, "best")
    stored = read_plan("kemlp/gtsrb-pgd").config()
    del stored["main"]["keep"]
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(stored))
    old = read_plan(tmp_path / "config.yaml").study.main
    assert (old.augment.warp, old.balance, old.keep) == (0.1, 0.5, "last")


def test_one_flag_moves_a_reference_recipe_to_l2():
    plan = read_plan("classifier/cifar10-trades-awp", flags=["--main.adversary.norm=l2"])
    assert plan.study.main.arguments()["attack"] == "pgd:norm=l2,eps=0.5,steps=10"
    assert plan.evaluation.attacks == ["clean", "strong:norm=l2,eps=0.5"]
    assert read_plan("classifier/cifar10-pgd").evaluation.attacks[1] == "strong:eps=8/255"


class Shuffled(nn.Module):
    """Registered in another order than it runs, and with a weight that is used without a call."""

    def __init__(self):
        super().__init__()
        self.head, self.second, self.gain = nn.Linear(8, 12), nn.Conv2d(8, 8, 3), nn.Embedding(8, 1)
        self.norm, self.first = nn.BatchNorm2d(8), nn.Conv2d(3, 8, 4, 4)

    def forward(self, images):
        return self.head(self.second(self.norm(self.first(images)).relu() * self.gain.weight[..., None]).mean((2, 3)))


def from_timm(name, **options):
    return lambda: pytest.importorskip("timm").create_model(name, num_classes=12, **options)


@pytest.mark.parametrize(
    ("build", "edges"),
    [
        (Shuffled, ["head", "second"]),
        (from_timm("resnet10t", channels=(8, 8, 16, 16)), ["fc", "layer4", "layer3", "layer2", "layer1", "conv1.6"]),
        (
            from_timm("vit_tiny_patch16_224", img_size=32, depth=3, embed_dim=12),
            ["head", "blocks.2", "blocks.1", "blocks.0"],
        ),
    ],
    ids=["out of order", "resnet", "vision transformer"],
)
def test_a_cut_at_a_blocks_edge_leaves_what_the_front_computes_bit_for_bit(signs, batch, build, edges):
    network = build().eval()
    assert [edge.removeprefix("network.") for edge in semirobust.block_edges(network)][: len(edges)] == edges
    crossing, before = [], copy.deepcopy(network.state_dict())
    network.get_submodule(edges[1]).register_forward_pre_hook(lambda _, given: crossing.append(given[0].clone()))
    module = semirobust.Subnetwork(network, edges[1], attack="pgd:eps=8/255,steps=1", ramp=0, perturbation=0.01)
    crossing.clear()
    network.eval()(batch[0])
    trainer = pl.Trainer(accelerator="cpu", max_epochs=1, callbacks=[robustlab.WeightAveraging(0.9)], **QUIET)
    trainer.fit(module, Batches(signs.test, 16, train=True))
    network.eval()(batch[0])
    assert torch.equal(crossing[0], crossing[-1])
    assert all(torch.equal(value, before[key]) != module.cut.owns(key) for key, value in network.state_dict().items())


@pytest.mark.parametrize("outside", [False, True])
def test_a_front_serves_other_classes(tmp_path, outside):
    source = robustlab.Classifier("compact-resnet", class_names=list("abc"), shape=(3, 32, 32), width=4).model
    checkpoint.save(source, path := tmp_path / "front.ckpt")
    if outside:
        torch.save(source.network.state_dict(), path)
    flags = [*SHORT[1:], f"--front={path}", "--main.epochs=1", *["--main.network=compact-resnet"] * outside]
    cli.main(["train", "semirobust/transfer", *flags, f"--out={tmp_path}/run"])
    ours, theirs = robustlab.load(tmp_path / "run").network, source.network.state_dict()
    same = {key.partition(".")[0] for key, value in ours.state_dict().items() if torch.equal(value, theirs[key])}
    assert same == {"stem", "down1", "stage1", "down2", "stage2"} and ours.head[-1].out_features == 12
