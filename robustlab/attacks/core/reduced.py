"""A copy of a model whose hidden layers work in bf16. It only guides searches, and never gives a verdict.

bf16 is as coarse as a small eps. So whatever comes before a network stays in fp32, with the layer that reads the pixels
and the layer that writes the logits.
"""

import copy
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from robustlab.attacks.core.accelerate import channels_last, shallow_copy
from robustlab.runtime.errors import FOREIGN_FAULTS

LOW = torch.bfloat16
IMAGE_CHANNELS = 4
"""A convolution with no more input channels than this reads an image."""


def has_bf16(device: torch.device) -> bool:
    """Whether the device has instructions for bf16. Without them it is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def _is_plain(layer: nn.Module) -> bool:
    """Whether its forward pass is the functional call on its weights, and nothing more."""
    usual = type(layer) is nn.Linear or (type(layer) is nn.Conv2d and layer.padding_mode == "zeros")
    return usual and "forward" not in vars(layer) and not layer._forward_pre_hooks


def _apply(layer: Any, weight: Tensor, bias: Tensor | None, inputs: Tensor) -> Tensor:
    if isinstance(layer, nn.Linear):
        return F.linear(inputs.to(weight.dtype), weight, bias)
    return F.conv2d(inputs.to(weight.dtype), weight, bias, layer.stride, layer.padding, layer.dilation, layer.groups)


class _Stem(torch.autograd.Function):
    """A network's first convolution, which is a third of a small network's time on a CPU.

    Its usual backward pass fills only 3 of a register's 16 lanes, one for each colour. Here it is a forward convolution
    that gives a block of pixels at once.
    """

    @staticmethod
    def fits(layer: nn.Module) -> bool:
        if not isinstance(layer, nn.Conv2d) or isinstance(layer.padding, str) or not layer.weight.is_cpu:
            return False
        square = all(pair[0] == pair[1] for pair in (layer.kernel_size, layer.stride, layer.padding))
        simple = square and layer.groups == 1 and layer.dilation == (1, 1) and layer.out_channels > IMAGE_CHANNELS
        return simple and (layer.stride[0] > 1 or layer.padding[0] > 0)

    @staticmethod
    def kernel(layer: nn.Conv2d) -> Tensor:
        """Its outputs are a block's rows x columns x colours, and its taps the positions that saw any of the block."""
        side, stride = layer.kernel_size[0], layer.stride[0]
        block = max(stride, 2)
        taps = torch.arange(block)[:, None] - stride * torch.arange(-((side - 1) // stride), block // stride)
        taps = taps.where((taps >= 0) & (taps < side), side)
        weights = F.pad(layer.weight, (0, 1, 0, 1))[:, :, taps][..., taps]
        return channels_last(weights.permute(2, 4, 1, 0, 3, 5).flatten(0, 2).to(LOW))

    @staticmethod
    def forward(context: Any, layer: nn.Conv2d, kernel: Tensor, images: Tensor) -> Tensor:
        context.layer, context.kernel, context.shape = layer, kernel, images.shape
        return _apply(layer, layer.weight, layer.bias, images).to(LOW)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, None, Tensor]:
        layer, (count, colours, height, width) = context.layer, context.shape
        stride, edge, block = layer.stride[0], layer.padding[0], max(layer.stride[0], 2)
        blocks = F.conv2d(gradient, context.kernel, None, block // stride, (layer.kernel_size[0] - 1) // stride)
        rows, columns = blocks.shape[2:]
        pixels = blocks.permute(0, 2, 3, 1).reshape(count, rows, columns, block, -1).transpose(2, 3)
        pixels = pixels.reshape(count, rows * block, columns * block, colours)[:, edge:, edge:][:, :height, :width]
        if pixels.shape[1:3] != (height, width):  # a stride can pass over the last pixels
            pixels = F.pad(pixels, (0, 0, 0, width - pixels.shape[2], 0, height - pixels.shape[1]))
        return None, None, pixels.float().permute(0, 3, 1, 2)


def _layers_in_order(model: nn.Module, images: Tensor) -> list[Any]:
    called: list[nn.Module] = []
    with ExitStack() as hooks:
        for layer in filter(_is_plain, model.modules()):
            hooks.enter_context(layer.register_forward_hook(lambda module, *_: called.append(module)))
        model(images)
    return list(dict.fromkeys(called))


@torch.no_grad()
def reduced(model: nn.Module, images: Tensor) -> nn.Module | None:
    """The copy, tried on `images`; None if the device has no bf16, or the model's code cannot take it."""
    if not has_bf16(images.device):
        return None
    try:
        layers = _layers_in_order(low := shallow_copy(model), images[:2])
        reads = [layer is layers[0] or getattr(layer, "in_channels", torch.inf) <= IMAGE_CHANNELS for layer in layers]
        writes = [*reads[1:], True][: len(reads)]
        if all(first or last for first, last in zip(reads, writes, strict=True)):
            return None
        for layer, first, last in zip(layers, reads, writes, strict=True):
            # Each is given a copy of itself, since a reference cycle would keep its weights until the next collection.
            if first and not last and _Stem.fits(layer):
                layer.forward = partial(_Stem.apply, copy.copy(layer), _Stem.kernel(layer))
            else:
                dtype = torch.float32 if first or last else LOW
                bias = None if layer.bias is None else layer.bias.to(dtype)
                layer.forward = partial(_apply, copy.copy(layer), layer.weight.to(dtype), bias)
        return low if low(images[:2]).isfinite().all() else None
    except (*FOREIGN_FAULTS, copy.Error):
        return None
