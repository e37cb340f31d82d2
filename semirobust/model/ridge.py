"""Ridge regression over batches, with its penalty chosen on held-out ones."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

PENALTIES = (1e-7, 1e-5, 1e-3, 1e-1, 10)
"""Ridge penalties to try, for standardised features."""


def ridge(batches: Any, held_out: list[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    """Weights and intercept from sums over `batches` of (features, targets), never from each batch's solution."""
    gram: Any = 0
    cross: Any = 0
    for features, targets in batches:
        extended = F.pad(features, (0, 1), value=1)
        gram, cross = gram + extended.T @ extended, cross + extended.T @ targets
    gram, cross = gram / gram[-1, -1], cross / gram[-1, -1]
    mean, mean_target = gram[-1, :-1], cross[-1]
    covariance = gram[:-1, :-1] - mean[:, None] * mean
    variance = covariance.diagonal()
    scale = torch.where(variance > 1e-8 * variance.mean(), variance.rsqrt(), 0)  # a dead feature gets no weight
    correlation, moments = (
        scale[:, None] * covariance * scale,
        scale[:, None] * (cross[:-1] - mean[:, None] * mean_target),
    )
    solutions = []
    for penalty in PENALTIES:
        factor, failed = torch.linalg.cholesky_ex(correlation + penalty * torch.eye(len(mean)).to(gram))
        if not failed:
            weight = scale[:, None] * torch.cholesky_solve(moments, factor)
            solutions.append((weight, mean_target - mean @ weight))
    return min(solutions, key=lambda s: sum(float((x @ s[0] + s[1] - y).square().sum()) for x, y in held_out))
