"""Finds what hides a model's gradients, and undoes it for the search."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from robustlab.attacks.core.losses import margin
from robustlab.models.pipeline import Surrogate

ROUNDINGS = {"round", "floor", "ceil", "trunc"}
FLOOR = -1e4
"""Stands in for minus infinity among scores."""


class _SeeThrough(TorchFunctionMode):
    """Passes gradients through rounding unchanged, and remembers what the last softmax was given."""

    def __init__(self) -> None:
        super().__init__()
        self.rounded = False
        self.softmax: tuple[Tensor, Tensor] | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, first = getattr(func, "__name__", ""), args[0] if args else None
        if name.removesuffix("_") in ROUNDINGS and isinstance(first, Tensor) and first.requires_grad:
            self.rounded = True
            result = getattr(first.detach(), name.removesuffix("_"))(**(kwargs or {})) + (first - first.detach())
            return first.copy_(result) if name.endswith("_") else result
        result = func(*args, **(kwargs or {}))
        if name == "softmax" and isinstance(first, Tensor):
            self.softmax = first, result
        return result


def unmask(model: Callable[[Tensor], Tensor], images: Tensor, labels: Tensor) -> tuple[Surrogate, list[str]]:
    """A surrogate with useful gradients, and a sentence for each thing that was noticed on `images`."""
    pixels = images.detach().requires_grad_()
    with _SeeThrough() as seen:
        output = model(pixels)
    plain = output.detach()
    probabilities = bool((plain >= 0).all() and ((plain.sum(1) - 1).abs() < 1e-3).all())
    watch = seen.rounded or (probabilities and seen.softmax is not None)

    def scores(batch: Tensor) -> tuple[Tensor, Tensor]:
        with _SeeThrough() if watch else nullcontext() as mode:
            logits = model(batch)
        if not probabilities:
            return logits.clamp_min(FLOOR) if infinite else logits, logits
        if mode and mode.softmax and mode.softmax[1] is logits:
            return mode.softmax[0], logits
        return logits.clamp_min(1e-37).log(), logits

    infinite, notes = bool(plain.isinf().any()), []
    if probabilities:
        notes.append("The model returns probabilities, which mask gradients; the attack used the logits behind them.")
    elif not infinite and float((plain.amax(1) - plain.amin(1)).median()) > 300:
        notes.append("The logits are so large that softmax saturates; the attack used losses that do not.")
    if seen.rounded:
        notes.append("The model rounds values, which gives zero gradients; the attack passed gradients through that.")
    loss = margin(scores(pixels)[0] if probabilities or infinite else output, labels).sum()
    if not loss.requires_grad or not torch.autograd.grad(loss, pixels, materialize_grads=True)[0].nan_to_num().any():
        notes.append("The model's gradients are zero: only a gradient-free search (strong, square) measures it.")
    return Surrogate(scores), notes
