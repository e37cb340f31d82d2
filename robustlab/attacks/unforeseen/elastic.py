"""Adversarial elastic warps (Kang et al., 2019)."""

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor
from torch.nn import functional as F

from robustlab.attacks.core.ascent import ascend
from robustlab.attacks.core.noise import Noise
from robustlab.attacks.core.spaces import Space, eight_bit
from robustlab.attacks.core.steps import Steps
from robustlab.attacks.core.victim import Victim


class _Warp(Space):
    """The variables are a flow in pixels, before smoothing."""

    def __init__(self, images: Tensor, eps: float) -> None:
        self.images, self.eps = images, eps
        height, width = images.shape[2:]
        self._down, self._across = (
            images.new_tensor(gaussian_filter1d(np.eye(extent), 3, axis=0, mode="mirror", radius=12))
            for extent in (height, width)
        )
        self._scale = images.new_tensor([2 / width, 2 / height])
        identity = torch.eye(2, 3, device=images.device)[None]
        self._grid = F.affine_grid(identity, [1, 1, height, width], align_corners=False)

    def project(self, variables: Tensor) -> Tensor:
        return variables.clamp(-self.eps, self.eps)

    def render(self, variables: Tensor) -> Tensor:
        flow = (self._down @ variables @ self._across.T).permute(0, 2, 3, 1)
        return eight_bit(F.grid_sample(self.images, self._grid + flow * self._scale, align_corners=False))


def elastic(victim: Victim, images: Tensor, labels: Tensor, seed: int, *, eps: float, steps: int = 200) -> Tensor:
    """`eps` is the longest move along each axis, in pixels."""
    space, start = _Warp(images, eps), eps * (2 * Noise(images, seed).uniform(2, *images.shape[2:]) - 1)
    return space.render(ascend(victim, space, labels, start, Steps(steps, eps / steps**0.5)).points)
