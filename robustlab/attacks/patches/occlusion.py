"""Rectangular occlusion (Wu et al., 2019)."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from robustlab.attacks.core.ascent import ascend
from robustlab.attacks.core.losses import log_odds
from robustlab.attacks.core.search import Found
from robustlab.attacks.core.spaces import Box
from robustlab.attacks.core.steps import Steps
from robustlab.attacks.core.victim import Victim
from robustlab.runtime.errors import require


def occlusion(
    victim: Victim,
    images: Tensor,
    labels: Tensor,
    seed: int,
    *,
    size: int = 7,
    stride: int = 2,
    search: Literal["exhaustive", "gradient"] = "exhaustive",
    candidates: int = 30,
    steps: int = 30,
    step: float = 0.05,
) -> Tensor:
    """Find the worst place for a grey square, then run PGD inside it.

    The gradient-guided search tries only the `candidates` places where the gradient is largest.
    """
    count, _, height, width = images.shape
    require(size <= min(height, width), f"an occlusion of size {size} does not fit a {height}x{width} image")
    per_row = (width - size) // stride + 1
    places = torch.arange(((height - size) // stride + 1) * per_row, device=images.device).expand(count, -1)
    if search == "gradient":
        with torch.enable_grad():
            pixels = images.detach().requires_grad_()
            gradient = victim.gradient(victim.read(pixels, labels, log_odds).loss, pixels)
        heat = F.avg_pool2d(gradient.square().sum(1), size, stride).flatten(1)
        places = heat.topk(min(candidates, heat.shape[1])).indices

    def cover(place: Tensor) -> Tensor:
        rows = torch.arange(height, device=place.device) - (place // per_row * stride)[:, None]
        columns = torch.arange(width, device=place.device) - (place % per_row * stride)[:, None]
        return ((rows >= 0) & (rows < size))[:, None, :, None] & ((columns >= 0) & (columns < size))[:, None, None]

    worst = Found.nothing(places[:, 0])
    with torch.no_grad():
        for place in places.T:
            worst.offer(place, victim.read(images.masked_fill(cover(place), 0.5), labels, log_odds))
    mask = cover(worst.points)
    space = Box(images.masked_fill(mask, 0), images.masked_fill(mask, 1))
    return ascend(victim, space, labels, images.masked_fill(mask, 0.5), Steps(steps, step)).points
