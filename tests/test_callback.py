"""`RobustAccuracy` in someone else's Lightning code."""

import copy
import json
import runpy

import pytest
import pytorch_lightning as pl
import torch
from conftest import ROOT, script
from torch.utils.data import DataLoader, TensorDataset

import robustlab

PGD = "pgd:eps=0.02,steps=3"
QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Theirs(pl.LightningModule):
    def __init__(self, model):
        super().__init__()
        self.model = copy.deepcopy(model).train()

    def forward(self, images):
        return self.model(torch.dropout(images, 0.1, self.training))

    def training_step(self, batch, index):
        return torch.nn.functional.cross_entropy(self(batch[0]), batch[1])

    def validation_step(self, batch, index):
        pass

    test_step = validation_step

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


@pytest.mark.parametrize(("verb", "prefix"), [("validate", "val"), ("test", "test")])
def test_it_logs_the_batterys_figures(model, batch, verb, prefix):
    trainer = pl.Trainer(accelerator="cpu", callbacks=[robustlab.RobustAccuracy(attacks=[PGD])], **QUIET)
    (logged,) = getattr(trainer, verb)(Theirs(model), DataLoader(TensorDataset(*batch), 10), verbose=False)
    (row,) = robustlab.evaluate(model, batch, [PGD]).rows
    for figure in ("clean", "robust", "weighted"):
        assert logged[f"{prefix}/adaptive/{PGD}/main/{figure}"] == pytest.approx(row[figure])


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_it_does_not_change_training(model, batch, precision):
    weights = []
    for callbacks in ([], [robustlab.RobustAccuracy([PGD, "torchattacks.APGD:steps=2"], limit=10)]):
        torch.manual_seed(0)
        module, loader = Theirs(model), DataLoader(TensorDataset(*batch), 16, shuffle=True)
        trainer = pl.Trainer(accelerator="cpu", max_epochs=2, precision=precision, callbacks=callbacks, **QUIET)
        trainer.fit(module, loader, loader)
        weights.append(module.model.state_dict())
    assert callbacks[0].results.rows[0]["n"] == 10
    assert all(torch.equal(weights[0][name], weights[1][name]) for name in weights[0])
    assert not torch.equal(weights[0]["network.0.weight"], model.network[0].weight)


def test_a_padding_sampler_counts_each_image_once(model, batch, tmp_path):
    torch.save((model, batch[0][:13], batch[1][:13]), tmp_path / "given.pt")
    script(__file__, tmp_path)
    (row,) = json.loads((tmp_path / "rows.json").read_text())
    assert row["n"] == 13
    (alone,) = robustlab.evaluate(model, (batch[0][:13], batch[1][:13]), [PGD]).rows
    assert list(row["per_class"].values()) == list(alone["per_class"].values())


def test_the_documented_example_keeps_its_best_checkpoint_and_pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    robust, _, _, best = runpy.run_path(str(ROOT / "examples/own_lightning_code.py"))["callbacks"][:4]
    assert best.best_model_score >= robust.results.rows[0]["robust"] > 0.2
    assert (
        best.best_model_path.endswith("best-robust.ckpt") and len(list(tmp_path.glob("runs/mine/examples/*.png"))) == 3
    )


def test_a_woken_batch_norm_is_caught(model, batch):
    module = Theirs(model)
    module.model.network[1].requires_grad_(False)
    trainer = pl.Trainer(accelerator="cpu", max_epochs=1, callbacks=[robustlab.FrozenFrontCheck()], **QUIET)
    with pytest.raises(RuntimeError, match=r"model\.network\.1\.running_mean"):
        trainer.fit(module, DataLoader(TensorDataset(*batch), 16))


if __name__ == "__main__":
    import sys
    from pathlib import Path

    given, *tensors = torch.load(Path(sys.argv[1], "given.pt"), weights_only=False)
    callback = robustlab.RobustAccuracy([PGD])
    ranks = pl.Trainer(accelerator="cpu", devices=2, strategy="ddp", callbacks=[callback], **QUIET)
    ranks.test(Theirs(given), DataLoader(TensorDataset(*tensors), 3), verbose=False)
    if ranks.is_global_zero:
        assert robustlab.evaluate(given, tensors, ["clean"]).rows[0]["n"] == 13  # on one rank, without the other
        Path(sys.argv[1], "rows.json").write_text(json.dumps(callback.results.rows))
