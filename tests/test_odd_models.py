"""Models that are unusual in how they are called, and that must be measured like any other."""

import copy
from types import SimpleNamespace

import pytest
import pytorch_lightning as pl
import torch
from test_callback import QUIET, Theirs
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import robustlab
from benchmarks.hidden_gradients import Defended
from robustlab.evaluation.metrics import Verdicts

PGD = "pgd:eps=6/255,steps=8"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning", "ignore::FutureWarning")


def figures(model, data, spec=PGD, **options):
    (row,) = robustlab.evaluate(model, data, [spec], **options).rows
    return row["clean"], row["robust"]


def around(function):
    return lambda net, images: Defended(function, net)


KINDS = {
    "half": lambda net, images: net.half(),
    "bfloat16": lambda net, images: net.bfloat16(),
    "double": lambda net, images: net.double(),
    "in place": around(lambda x, net: net(x.sub_(0.5).mul_(2).div(2) + 0.5)),
    "numpy": around(lambda x, net: net(torch.from_numpy(x.numpy()))),
    "numpy out": around(lambda x, net: net(x).detach().numpy()),
    "squeeze": around(lambda x, net: net(x).squeeze()),
    "squeeze inside": around(lambda x, net: net(x).squeeze().log_softmax(1)),
    "maps": around(lambda x, net: net(x)[..., None, None]),
    "tuple": around(lambda x, net: (x.flatten(1)[:, :20], net(x), x)),
    "dict": around(lambda x, net: {"features": x.flatten(1), "out": net(x)}),
    "logits attribute": around(lambda x, net: SimpleNamespace(logits=net(x))),
    "export": lambda net, images: torch.export.export(net, (images[:5],)).module(),
    "frozen script": lambda net, images: torch.jit._freeze.freeze(torch.jit._trace.trace(net, images[:2])),
}


@pytest.mark.parametrize("kind", KINDS)
def test_it_gets_the_ordinary_models_figure(model, batch, kind):
    images, expected = batch[0].clone(), figures(model, batch)
    odd = KINDS[kind](model, images)
    assert figures(odd, (images, batch[1]), batch_size=47) == pytest.approx(
        expected, abs=0.045 * ("float" in kind or kind == "half")
    )
    assert torch.equal(images, batch[0])


@pytest.mark.parametrize(
    "form", [lambda z: z, lambda z: z[:, None], torch.sigmoid], ids=["flat", "column", "probability"]
)
def test_one_output_stands_for_two_classes(model, batch, form):
    two = Defended(lambda x, net: net(x)[:, 2:4], model)
    one = Defended(lambda x, net: form(net(x)[:, 3] - net(x)[:, 2]), model)
    data = batch[0], two(batch[0]).argmax(1)
    assert figures(one, data) == figures(two, data) and 0 < figures(two, data)[1] < 1


def test_batches_may_be_dicts(model, batch):
    items = [{"pixel_values": image, "label": label, "path": "x"} for image, label in zip(*batch, strict=True)]
    assert figures(model, DataLoader(items, 7)) == figures(model, batch)
    with pytest.raises(robustlab.UserError, match="a dict batch needs"):
        figures(model, [{"picture": batch[0]}])


@pytest.mark.parametrize("precision", ["bf16-true", "64-true"])
def test_the_callback_works_in_any_precision(model, batch, precision):
    callback = robustlab.RobustAccuracy([PGD])
    trainer = pl.Trainer(accelerator="cpu", precision=precision, callbacks=[callback], **QUIET)
    trainer.validate(Theirs(model), DataLoader(TensorDataset(*batch), 16), verbose=False)
    assert callback.results.rows[0]["robust"] == pytest.approx(figures(model, batch)[1], abs=0.065)


class Merging(nn.Linear):
    """Like LoRA's layer, it adds its low-rank part into its weight in eval mode, and takes it out again to train."""

    def __init__(self):
        super().__init__(12, 12)
        self.low_rank, self.merged = nn.Parameter(torch.randn(12, 12) / 3), False

    def train(self, mode=True):
        if self.merged == mode:
            self.weight.data += -self.low_rank.data if mode else self.low_rank.data
            self.merged = not mode
        return super().train(mode)

    def forward(self, given):
        return super().forward(given) + (0 if self.merged else given @ self.low_rank.T)


@pytest.mark.parametrize("training", [True, False])
def test_a_layer_that_merges_its_weights_is_left_as_it_was(model, batch, training):
    whole = nn.Sequential(model, Merging()).train(training)
    before = copy.deepcopy(whole.state_dict())
    figures(whole, batch)
    assert whole[1].merged != training and all(part.training == training for part in whole.modules())
    assert all(torch.equal(value, before[name]) for name, value in whole.state_dict().items())


def test_memory_is_in_proportion_to_the_classes():
    right, names = torch.ones(8, dtype=torch.bool), [str(number) for number in range(21_841)]
    with torch.profiler.profile(profile_memory=True) as profile:
        table = Verdicts(torch.arange(8), torch.arange(8) * 3000, right, ~right).per_class(names)
    assert table["21000"] == {"n": 1, "clean": 1, "robust": 0}
    assert max(event.cpu_memory_usage for event in profile.events()) < 1 << 20
