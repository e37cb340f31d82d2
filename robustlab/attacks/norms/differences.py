"""Ascent on gradients that are measured by finite differences (Chen et al., 2017), for a model that gives scores but
no gradients."""

import numpy as np
import torch
from scipy.fft import idct
from torch import Tensor

from robustlab.attacks.core.losses import likeliest_wrong, margin
from robustlab.attacks.core.search import Found
from robustlab.attacks.core.spaces import Ball, column
from robustlab.attacks.core.victim import Victim

SIDE, NUDGE = 32, 2 / 255
"""The image is nudged along each of its lowest 32 x 32 cosine waves in each channel, by 2/255 a pixel on average."""
SIZES = 1, 0.7, 0.5, 0.35, 0.2, 0.1
"""Each step, as a share of eps."""
TARGETS, HOPELESS = 9, 0.5
"""An image is given up if even a linear model of the scores leaves this share of the label's lead."""


def _slopes(victim: Victim, point: Tensor, classes: Tensor, batch_size: int) -> tuple[Tensor, Tensor]:
    """For one image, the lead of each of `classes[1:]` over `classes[0]`, and each lead's gradient."""
    channels, height, width = point.shape
    down, across = (point.new_tensor(idct(np.eye(side)[:SIDE], norm="ortho")) for side in (height, width))
    size, count = NUDGE * (height * width) ** 0.5, channels * len(down) * len(across)

    def leads(images: Tensor) -> Tensor:
        scores = victim(images.clamp(0, 1))[0][:, classes]
        return scores[:, 1:] - scores[:, :1]

    def waves(amounts: Tensor) -> Tensor:
        return down.T @ amounts.view(len(amounts), channels, len(down), -1) @ across

    here, numbers = leads(point[None]), torch.arange(count, device=point.device)
    changes = [leads(point + size * waves((part[:, None] == numbers).float())) for part in numbers.split(batch_size)]
    return here[0], waves(((torch.cat(changes) - here) / size).nan_to_num().T.contiguous())


@torch.no_grad()
def by_differences(victim: Victim, space: Ball, labels: Tensor) -> Found:
    """Each step measures the gradient of every likely wrong class, and heads for the class that it brings nearest."""
    best, points = Found.nothing(space.images), space.images.clone()
    clean = victim(space.images)[0]
    classes = torch.cat([labels[:, None], likeliest_wrong(clean, labels, TARGETS)], 1)
    hopeful, batch_size = torch.ones_like(best.beaten), max((1 << 18) // points.shape[2:].numel(), 8)
    for size in SIZES:
        for image in (hopeful & ~best.beaten).nonzero():
            leads, slopes = _slopes(victim, points[image][0], classes[image][0], batch_size)
            own, moves = space.take(image), space.direction(slopes) * space.eps
            reach = leads + ((own.project(own.images + moves) - points[image]) * slopes).sum((1, 2, 3))
            points[image] = own.project(points[image] + size * moves[reach.argmax()])
            hopeful[image] = reach.max() > HOPELESS * margin(clean[image], labels[image])
        best.offer(points, victim.read(points, labels, margin))
        points = best.points.where(column(best.beaten, points), points)
    return best
