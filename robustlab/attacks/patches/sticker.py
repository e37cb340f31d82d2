"""Stickers on a sign (Eykholt et al., 2018): the published pattern, or one optimised against the model at hand."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from robustlab.attacks.core.ascent import last_point
from robustlab.attacks.core.spaces import Space, eight_bit
from robustlab.attacks.core.steps import CosineSteps
from robustlab.attacks.core.victim import Victim
from robustlab.data.images import read_mask

PATCHES = (
    (1, 9, 10, 15, 18),
    (1, 15, 16, 16, 18),
    (1, 22, 24, 14, 17),
    (0, 14, 14, 17, 19),
    (0, 15, 16, 13, 15),
    (0, 17, 18, 7, 10),
)
"""Shade, then first and last row and column, on a 32x32 stop sign."""
MOST_IMAGES = 256
"""An optimised pattern is fitted to at most this many images."""


def _published(images: Tensor) -> tuple[Tensor, Tensor]:
    """The pattern and its mask, at the images' size."""
    layers = images.new_zeros(2, 1, 32, 32)
    for shade, top, bottom, left, right in PATCHES:
        layers[:, 0, top : bottom + 1, left : right + 1] = images.new_tensor([shade, 1]).view(2, 1, 1)
    pattern, mask = F.interpolate(layers, images.shape[2:], mode="nearest-exact")
    return pattern, mask > 0


def sticker_area(shape: Sequence[int], mask: Path | None = None) -> Tensor:
    """Where stickers go on an image of that (height, width): where `mask` is light, or else the published outline."""
    if mask is None:
        return _published(torch.empty(0, 0, *shape))[1][0]
    return F.interpolate(read_mask(mask)[None, None].float(), tuple(shape), mode="nearest-exact")[0, 0] > 0


def sticker(victim: Victim, images: Tensor, labels: Tensor, seed: int) -> Tensor:
    """Paste the published black and white pattern."""
    pattern, mask = _published(images)
    return pattern.where(mask, images)


class _Stickers(Space):
    """The variables are one pattern. Each rendering shows it on every image, from a new viewpoint and in new light."""

    def __init__(self, images: Tensor, mask: Tensor, jitter: float, random: torch.Generator) -> None:
        self.images, self.mask, self.jitter, self.random = images, mask, jitter, random

    def project(self, variables: Tensor) -> Tensor:
        return variables.clamp(0, 1)

    def render(self, variables: Tensor) -> Tensor:
        shake = (2 * torch.rand(len(self.images), 7, generator=self.random) - 1).to(variables.device) * self.jitter
        pose = torch.eye(2, 3, device=shake.device) + shake[:, :6].view(-1, 2, 3)
        grid = F.affine_grid(pose, list(self.images.shape), align_corners=False)
        seen = F.grid_sample(variables.where(self.mask, self.images), grid, padding_mode="border", align_corners=False)
        return (seen * (3 * shake[:, 6]).exp().view(-1, 1, 1, 1)).clamp(0, 1)


def optimised_sticker(
    victim: Victim,
    images: Tensor,
    labels: Tensor,
    seed: int,
    *,
    mask: Path | None = None,
    steps: int = 200,
    step: float = 0.1,
    jitter: float = 0.05,
) -> Tensor:
    """One pattern for all the images, inside `mask`; by default inside the published stickers' outline."""
    area = sticker_area(images.shape[2:], mask).to(images.device)
    random = torch.Generator().manual_seed(seed)
    fitted = torch.randperm(len(images), generator=random)[:MOST_IMAGES]
    start = torch.rand(1, *images.shape[1:], generator=random).to(images.device)
    space = _Stickers(images[fitted], area, jitter, random)
    return eight_bit(last_point(victim, space, labels[fitted], start, CosineSteps(steps, step))).where(area, images)
