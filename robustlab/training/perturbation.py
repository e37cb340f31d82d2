"""Adversarial weight perturbation (Wu et al., 2020)."""

from collections.abc import Callable

import torch
from torch import Tensor, distributed, nn
from torch.func import functional_call

from robustlab.runtime.ranks import process_rank


class _Computation(nn.Module):
    """Lets `functional_call` replace the model's tensors while `loss` runs."""

    def __init__(self, model: nn.Module, loss: Callable[[], Tensor]) -> None:
        super().__init__()
        self.model, self.loss = model, loss

    def forward(self) -> Tensor:
        return self.loss()


def perturbed_loss(model: nn.Module, loss: Callable[[], Tensor], size: float) -> Tensor:
    """`loss` with each layer's weights moved uphill by `size` times their norm. The weights themselves do not change.

    Frozen layers, biases and norms are not moved. Finding the direction leaves batch statistics alone, and under DDP
    every rank takes the direction of the whole batch.
    """
    if not size:
        return loss()
    computation = _Computation(model, loss)
    weights = {name: w for name, w in computation.named_parameters() if w.requires_grad and w.ndim > 1}
    spare = {name: buffer.clone() for name, buffer in computation.named_buffers()}
    slopes = torch.autograd.grad(functional_call(computation, spare), [*weights.values()], materialize_grads=True)
    moved = {}
    for (name, weight), slope in zip(weights.items(), slopes, strict=True):
        if process_rank()[1] > 1:
            distributed.all_reduce(slope := slope.contiguous())
        slope = slope.nan_to_num(0, 0, 0)
        moved[name] = weight + slope / (slope.norm() + 1e-20) * (size * weight.detach().norm())
    return functional_call(computation, moved)
