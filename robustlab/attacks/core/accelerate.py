"""A faster copy of a model to search on. Verdicts never come from the copy."""

import copy
from contextlib import ExitStack

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from robustlab.runtime.errors import FOREIGN_FAULTS


def _fold_batch_norms(model: nn.Module, images: Tensor) -> None:
    """Merge each batch norm that is fed straight by a convolution into that convolution."""
    outputs: list[tuple[nn.Conv2d, Tensor]] = []
    pairs: dict[nn.BatchNorm2d, nn.Conv2d] = {}

    def watch(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if type(module) is nn.Conv2d:
            outputs.append((module, output))
        elif type(module) is nn.BatchNorm2d and module.running_var is not None:
            pairs.update((module, conv) for conv, result in outputs if inputs and result is inputs[0])

    with ExitStack() as hooks:
        for module in model.modules():
            if type(module) in (nn.Conv2d, nn.BatchNorm2d):
                hooks.enter_context(module.register_forward_hook(watch))
        model(images)
    for norm, conv in pairs.items():
        assert norm.running_mean is not None and norm.running_var is not None
        statistics = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        conv.weight, conv.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *statistics)
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if child in pairs:
                setattr(parent, name, nn.Identity())


def shallow_copy(model: nn.Module) -> nn.Module:
    """Its weights share the model's memory, so they may be replaced but never changed in place."""
    plain = (weight for weight in model.parameters() if type(weight) is nn.Parameter)
    return copy.deepcopy(model, {id(weight): nn.Parameter(weight.data, False) for weight in plain})


def channels_last(images: Tensor) -> Tensor:
    """The same images, laid out in memory as convolutions run fastest."""
    # `to` rather than `contiguous`, which leaves a one-channel batch with the strides that it has.
    return images.to(memory_format=torch.channels_last)


def learns_channels_last(model: nn.Module) -> bool:
    """Whether it can be trained in that layout. On a CPU, torch writes out of bounds when it finds the weight gradient
    of a strided 1x1 convolution whose input channels do not fill a register."""
    convolutions = (module for module in model.modules() if isinstance(module, nn.Conv2d))
    return not any(c.kernel_size == (1, 1) and max(c.stride) > 1 and c.in_channels < 16 for c in convolutions)


def agree(logits: Tensor, expected: Tensor, tolerance: float = 1e-4) -> bool:
    """Whether two sets of logits differ by no more than rounding error."""
    largest = float(expected.nan_to_num(neginf=0).abs().max())
    return torch.allclose(logits, expected, rtol=tolerance, atol=tolerance * largest)


@torch.no_grad()
def accelerate(model: nn.Module, images: Tensor, expected: Tensor) -> tuple[nn.Module, bool]:
    """A copy with batch norm folded, and whether it takes channels-last images.

    A model's code can defeat either change, so a copy is used only if it gives the `expected` answers on `images`.
    """
    for layout in (True, False):
        try:
            fast = shallow_copy(model)
            _fold_batch_norms(fast, images[:2])
            if layout:
                for conv in (module for module in fast.modules() if isinstance(module, nn.Conv2d)):
                    conv.weight.data = channels_last(conv.weight.data)
            answers = fast.requires_grad_(False)(channels_last(images) if layout else images)
        except (*FOREIGN_FAULTS, copy.Error):
            continue
        if agree(answers, expected):
            return fast, layout
    return model, False
