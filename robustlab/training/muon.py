"""Muon (Jordan et al., 2024): momentum, made orthogonal, for the hidden weights.

torch's own Muon takes no convolutions, and works in bfloat16, which most CPUs only emulate.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

MOMENTUM = 0.9
QUINTIC = 3.4445, -4.7750, 2.0315
"""Five rounds of this polynomial bring singular values near 1."""


def orthogonalise(matrix: Tensor) -> Tensor:
    """The matrix with its singular values brought near 1, by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    matrix, (first, third, fifth) = matrix / (matrix.norm() + 1e-12), QUINTIC
    gram = matrix @ matrix.T  # a round multiplies by a polynomial of this, so only the last product need be wide
    whole = identity = torch.eye(len(gram), device=gram.device)
    for remaining in reversed(range(5)):
        factor = torch.addmm(first * identity + third * gram, gram, gram, alpha=fifth)
        whole = factor if whole is identity else factor @ whole
        gram = factor @ gram @ factor if remaining else gram
    return whole @ matrix


class Muon(torch.optim.AdamW):
    """Weights outside `hidden` follow AdamW. Steps have AdamW's usual size (Liu et al., 2025), so one rate serves."""

    def __init__(self, weights: list[nn.Parameter], hidden: set[Tensor], rate: float, weight_decay: float) -> None:
        groups = [{"params": [weight for weight in weights if (weight in hidden) == kind]} for kind in (False, True)]
        super().__init__(groups, rate, weight_decay=weight_decay)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss, group = closure and closure(), self.param_groups[1]
        for weight in (weight for weight in group["params"] if weight.grad is not None):
            with torch.no_grad(), torch.autocast(weight.device.type, enabled=False):
                state = self.state[weight]
                if not state:
                    state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
                ahead = weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM).flatten(1)
                size = 0.2 * group["lr"] * max(ahead.shape) ** 0.5
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(orthogonalise(ahead).reshape(weight.shape), alpha=size)
            weight.grad = None  # so that AdamW leaves it alone
        super().step()
        return loss
