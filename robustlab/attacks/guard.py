"""Keeps an attack from leaving any trace on the model or the process, and checks what goes in and comes out."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn

from robustlab.attacks.spaces import Norm, length
from robustlab.errors import UserError, require


def device_of(model: nn.Module, otherwise: torch.device) -> torch.device:
    return next((tensor.device for tensor in chain(model.parameters(), model.buffers())), otherwise)


@contextmanager
def frozen(model: nn.Module) -> Iterator[None]:
    """Eval mode and no gradients for the weights. Every submodule and weight gets its own setting back."""
    modes = [(module, module.training) for module in model.modules()]
    learning = [parameter for parameter in model.parameters() if parameter.requires_grad]
    try:
        model.eval()
        for parameter in learning:
            parameter.requires_grad_(False)
        yield
    finally:
        for module, training in modes:
            module.training = training
        for parameter in learning:
            parameter.requires_grad_(True)


@contextmanager
def isolated(model: nn.Module, device: torch.device, seed: int) -> Iterator[None]:
    """A frozen model, autograd in full fp32 whatever the caller's context, and random generators of our own."""
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(torch.autocast(device.type, enabled=False))
        stack.enter_context(frozen(model))
        stack.enter_context(torch.random.fork_rng([device] if device.type == "cuda" else []))
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        if device.type == "cuda":
            for backend in torch.backends.cudnn.conv, torch.backends.cuda.matmul:  # type: ignore[attr-defined]
                stack.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
                backend.fp32_precision = "ieee"
        reseed(device, seed)
        yield


def reseed(device: torch.device, seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)


def check_input(images: Tensor, labels: Tensor) -> None:
    require(images.ndim == 4 and len(images), f"expected a batch of images, NCHW, not shape {tuple(images.shape)}")
    whole = labels.shape == images.shape[:1] and not labels.is_floating_point()
    require(
        whole, f"expected one class number for each of {len(images)} images, not {labels.dtype} {tuple(labels.shape)}"
    )
    if images.dtype != torch.uint8:
        low, high = map(float, images.detach().aminmax())
        hint = "give images in [0, 1], and normalise inside the model"
        require(low >= -1e-6 and high <= 1 + 1e-6, f"pixel values run from {low:.3g} to {high:.3g}; {hint}")


def check_logits(logits: object, labels: Tensor) -> None:
    """For clean images. Minus infinity is fine: it is the logarithm of a zero probability."""
    if not isinstance(logits, Tensor) or logits.ndim != 2 or len(logits) != len(labels) or logits.shape[1] < 2:
        got = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
        raise UserError(f"the model must return one row of at least 2 logits for each image, not {got}")
    require(logits.amax(1).isfinite().all(), "the model returns NaN or infinite logits on clean images")
    low, high = map(int, labels.aminmax())
    require(
        low >= 0 and high < logits.shape[1],
        f"labels run from {low} to {high}, but the model has {logits.shape[1]} classes",
    )


def check_output(attacked: Tensor, images: Tensor, ball: tuple[Norm, float] | None, name: str) -> None:
    in_range = attacked.shape == images.shape and bool(((attacked >= 0) & (attacked <= 1)).all())
    require(in_range, f"attack {name!r} returned images that are not in [0, 1]")
    if ball:
        size = float((length(attacked - images) if ball[0] == "l2" else (attacked - images).abs()).max())
        require(size <= ball[1] * (1 + 1e-4) + 1e-6, f"attack {name!r} moved an image by {size:.4g}, past its eps")


def is_right(logits: Tensor, labels: Tensor) -> Tensor:
    """The one verdict behind every figure. NaN is never right."""
    return (logits.argmax(1) == labels) & ~logits.isnan().any(1)
