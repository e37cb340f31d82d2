"""Searches in bf16. Any processor can emulate it, so these run everywhere."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import robustlab
from robustlab.attacks.core import reduced as module
from robustlab.attacks.core.ascent import ascend
from robustlab.attacks.core.spaces import ball
from robustlab.attacks.core.steps import Steps
from robustlab.attacks.core.victim import Victim
from robustlab.attacks.probing.precision import reduction
from robustlab.models.contrast import normalise_contrast
from robustlab.training.adversary import search_copy


@pytest.fixture(autouse=True, scope="module")
def with_bf16():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "has_bf16", lambda device: True)
        yield


def slope(network, images):
    outputs = network(images := images.clone().requires_grad_())
    return torch.autograd.grad((outputs * torch.arange(outputs.shape[1])).sum(), images)[0]


@given(st.integers(1, 7), st.integers(1, 4), st.integers(0, 3), st.integers(8, 13), st.sampled_from([1, 3]))
def test_the_copy_has_the_models_gradient_whatever_its_first_layer(side, stride, padding, height, colours):
    torch.manual_seed(0)
    stem = nn.Conv2d(colours, 8, side, stride, padding)
    network = nn.Sequential(stem, nn.Tanh(), nn.Conv2d(8, 8, 1), nn.Flatten(), nn.LazyLinear(3))
    network(images := torch.rand(2, colours, height, 9))
    exact, rough = slope(network, images), slope(module.reduced(network, images), images)
    assert 0 < (rough - exact).norm() < 0.02 * exact.norm()


def test_pixels_and_logits_stay_in_fp32_and_the_model_is_untouched(model, batch):
    before, low = model(batch[0]), module.reduced(model, batch[0])
    nudged = low(batch[0] + 2e-4 * slope(model, batch[0]).sign())  # far below bf16's spacing near 1
    assert nudged.dtype == torch.float32 and (nudged != low(batch[0])).any(1).all()
    assert torch.equal(model(batch[0]), before)


def test_an_image_leaves_the_search_only_on_a_verdict_in_fp32(model, batch):
    images, labels = batch[0], model(batch[0]).argmax(1)

    def crying_wolf(points):
        return (logits := model(points)), -logits

    honest = Victim.of(model)
    exact, misled = (
        ascend(victim, ball(images, 8 / 255, "linf"), labels, images, Steps(10, 2 / 255))
        for victim in (honest, Victim(crying_wolf, exact=honest.scores))
    )
    assert 0 < exact.beaten.sum() < len(labels)
    assert torch.equal(misled.beaten, model(misled.points).argmax(1) != labels)


def test_a_copy_whose_gradients_disagree_is_not_used(model, batch):
    def twisted(images):
        return (logits := model(images.detach() + (images - images.detach()).flip(3))), logits

    exact = Victim.of(model).scores
    assert reduction(exact, [exact], batch[0][:4]) and reduction(exact, [twisted], batch[0][:4]) is None


def test_rows_say_how_they_were_searched_and_agree(model, batch):
    specs = ["strong:eps=6/255", "strong:eps=6/255,precision=fp32", "pgd:eps=1e-6", "fgsm:eps=6/255"]
    rows = [robustlab.evaluate(model, batch, [spec]).rows[0] for spec in specs]
    assert [row["search_precision"] for row in rows] == ["bf16", "fp32", "fp32", "fp32"]
    assert rows[0]["survivors"] == rows[1]["survivors"] and 0 < rows[0]["robust"] < rows[0]["clean"]


def test_a_training_attack_can_ask_for_fp32(model, batch):
    low, exact = (search_copy(model, batch[0], f"pgd:eps=0.1{more}") for more in ("", ",precision=fp32"))
    errors = [(each(batch[0]) - model(batch[0])).abs().max() for each in (low, exact)]
    assert errors[1] < 1e-4 < errors[0]


def test_pooled_survivors_fill_passes_without_exceeding_the_batch_size(model, batch):
    sizes, spec = [], ["strong:eps=6/255,precision=fp32"]
    whole = robustlab.evaluate(model, batch, spec).rows[0]
    with model.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0]))):
        pooled = robustlab.evaluate(model, batch, spec, batch_size=12).rows[0]
        passes, largest = len(sizes), max(sizes)
        for part in zip(*(each.split(12) for each in batch), strict=True):
            robustlab.evaluate(model, part, spec)
    assert pooled["survivors"] == whole["survivors"] and largest == 12 and passes < 0.8 * (len(sizes) - passes)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_contrast_is_normalised_in_fp32_inside_its_mask(layout):
    images, mask = torch.rand(2, 3, 5, 7).to(memory_format=layout), torch.rand(5, 7) > 0.4
    with torch.autocast("cpu"):
        result = normalise_contrast(images, mask.float(), floor=0.1)
    variance, mean = torch.var_mean(images[..., mask], (1, 2), correction=0, keepdim=True)
    assert torch.allclose(result[..., mask], (images[..., mask] - mean) / (variance + 0.01).sqrt(), atol=1e-5)
    assert not result[..., ~mask].any() and result.is_contiguous(memory_format=layout)
