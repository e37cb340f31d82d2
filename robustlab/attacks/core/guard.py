"""Keeps an attack from leaving any trace on the model or the process."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain

import numpy as np
import torch
from torch import nn


def device_of(model: nn.Module, otherwise: torch.device) -> torch.device:
    """Where the model's weights are."""
    return next((tensor.device for tensor in chain(model.parameters(), model.buffers())), otherwise)


def _has_own_train(module: nn.Module) -> bool:
    return getattr(module.train, "__func__", None) is not nn.Module.train


def _set_mode(module: nn.Module, training: bool) -> None:
    """A module's own `train` is called, since it may do more than set the flag: LoRA's merges weights."""
    if getattr(module, "training", training) == training:  # a module from jit.freeze has no mode
        return
    if _has_own_train(module):
        with suppress(NotImplementedError):  # a module from torch.export keeps the mode that it was exported in
            module.train(training)
    module.training = training


@contextmanager
def frozen(model: nn.Module) -> Iterator[None]:
    """Eval mode and no gradients for the weights. Every submodule and weight gets its own setting back."""
    modes = [(module, getattr(module, "training", False)) for module in model.modules()]
    learning = [(weight, weight.requires_grad) for weight in model.parameters()]
    # Merging and unmerging weights rounds them, so keep a copy of those that a module's own `train` can reach.
    exposed = {w for module, training in modes if training and _has_own_train(module) for w in module.parameters()}
    before = [(weight, weight.detach().clone()) for weight in exposed]
    try:
        for module, _ in modes:
            _set_mode(module, False)
        for weight, _ in learning:
            if weight.requires_grad:
                weight.requires_grad = False
        yield
    finally:
        for module, training in modes:
            _set_mode(module, training)
        for weight, values in before:
            weight.data.copy_(values)
        for weight, learns in learning:
            if weight.requires_grad != learns:
                weight.requires_grad = learns


@contextmanager
def seeded(device: torch.device, seed: int) -> Iterator[None]:
    """Python's, NumPy's and torch's random generators start from `seed`, and are put back afterwards."""
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng([device] if device.type == "cuda" else []))
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        reseed(device, seed)
        yield


@contextmanager
def isolated(model: nn.Module, device: torch.device, seed: int, surrogate: object = None) -> Iterator[None]:
    """A frozen model, autograd in full fp32 whatever the caller's context, and random generators of our own."""
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(torch.autocast(device.type, enabled=False))
        stack.enter_context(frozen(model))
        if isinstance(surrogate, nn.Module):
            stack.enter_context(frozen(surrogate))
        stack.enter_context(seeded(device, seed))
        if device.type == "cuda":
            for backend in torch.backends.cudnn.conv, torch.backends.cuda.matmul:  # type: ignore[attr-defined]
                stack.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
                backend.fp32_precision = "ieee"
        yield


def reseed(device: torch.device, seed: int) -> None:
    """Seed Python's, NumPy's and torch's random generators."""
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)


def random_state(device: torch.device) -> object:
    """A value that changes whenever one of those generators is drawn from."""
    state = torch.cuda.get_rng_state(device) if device.type == "cuda" else torch.zeros(0)
    _, keys, position, *_ = np.random.get_state()
    return torch.get_rng_state().numpy().tobytes(), state.tolist(), bytes(keys), position, random.getstate()  # type: ignore[arg-type]
