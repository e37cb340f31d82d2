"""Adversarial snow (Kang et al., 2019)."""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from robustlab.attacks.core.ascent import ascend
from robustlab.attacks.core.noise import Noise
from robustlab.attacks.core.spaces import Space, eight_bit
from robustlab.attacks.core.steps import Steps
from robustlab.attacks.core.victim import Victim

OFFSETS = ((0, 0), (0, 1), (0, 2), (0, 3), (1, 0), (2, 0), (3, 0))
"""Where each of the seven grids puts its flake in a cell of 4x4 pixels."""
MEAN_INTENSITY = 0.2


def whiten(images: Tensor, share: float, luma: tuple[float, float, float]) -> Tensor:
    """Blend in the pale light of a snowy day."""
    weights = images.new_tensor(luma if images.shape[1] == 3 else [1 / images.shape[1]] * images.shape[1])
    grey = (images * weights.view(-1, 1, 1)).sum(1, keepdim=True)
    return images.lerp(images.maximum(1.5 * grey + 0.5), share)


def _streaks(random: np.random.Generator) -> np.ndarray:
    """A blurred 13x13 line for each grid, placed at that grid's offset. All of them lean the same way."""
    kernels = np.zeros((len(OFFSETS), 16, 16), np.float32)
    rows, columns = np.mgrid[-6:7, -6:7]
    lean = random.choice([-1, 1])
    for kernel, (top, left) in zip(kernels, OFFSETS, strict=True):
        short, long = sorted(ends := random.integers(2, 7, 2))
        along, across = (columns, rows) if ends[1] >= ends[0] else (rows, columns)
        width = random.choice([1, 3, 5], p=[0.6, 0.3, 0.1]) * np.sqrt(1 + short / long) / 2
        line = np.clip(1 + width / 2 - abs(across - along * short / long), 0, 1) * (abs(along) <= long)
        line = line * (rows * columns >= 0)
        blur = random.uniform(0.41, 0.6)
        blurred = cv2.GaussianBlur(line, (3, 3), blur, borderType=cv2.BORDER_CONSTANT)
        kernel[top : top + 13, left : left + 13] = blurred[:, ::lean]
    return kernels


class _Snow(Space):
    """The variables are the flakes' intensities."""

    def __init__(self, images: Tensor, eps: float, noise: Noise) -> None:
        self.pale = whiten(images, 0.25, (0.2126, 0.7152, 0.0722))
        # Cut into 4x4 blocks, a streak is a small kernel on the flakes' own grid with one output per pixel of a cell.
        blocks = F.pixel_unshuffle(noise.draw(_streaks)[:, :, None], 4).flip(3, 4)
        self.streaks = eps * blocks.transpose(1, 2).flatten(2)

    def project(self, variables: Tensor) -> Tensor:
        variables = variables.clamp(1e-9, 1)
        means = F.avg_pool2d(variables, 8, ceil_mode=True).repeat_interleave(8, 2).repeat_interleave(8, 3)
        return variables * (MEAN_INTENSITY / means[..., : variables.shape[2], : variables.shape[3]]).clamp_max(1)

    def render(self, variables: Tensor) -> Tensor:
        count, _, rows, columns = variables.shape
        flakes = F.pad(variables.square().square(), (3, 3, 3, 3)).unfold(2, rows + 3, 1).unfold(3, columns + 3, 1)
        cells = torch.bmm(self.streaks, flakes.reshape(count, -1, (rows + 3) * (columns + 3)))
        snow, (height, width) = F.pixel_shuffle(cells.view(count, 16, rows + 3, -1), 4), self.pale.shape[2:]
        return eight_bit(self.pale + snow[..., 6 : 6 + height, 6 : 6 + width])


def snow(victim: Victim, images: Tensor, labels: Tensor, seed: int, *, eps: float, steps: int = 200) -> Tensor:
    """Add streaks of snow of strength `eps`, and optimise each flake's intensity."""
    noise = Noise(images, seed)
    space = _Snow(images, eps, noise)
    start = (-5 * noise.uniform(len(OFFSETS), *(-(-extent // 4) for extent in images.shape[2:]))).exp()
    rule = Steps(steps, (0.001 / steps) ** 0.5)
    return space.render(ascend(victim, space, labels, space.project(start), rule).points)
