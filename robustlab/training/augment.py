"""Augmentation of a whole batch at once, on its device."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from robustlab.runtime.errors import require


@dataclass
class Augment:
    """Random changes to training images; 0 turns each off.

    Args:
        warp: The largest change to each entry of an affine map: rotation, shear, scale and shift.
        light: The largest change in log brightness. Each channel also changes by a sixth of it.
        erase: The share of images that get a rectangle of one shade.
        mirror: The share of images flipped left to right. Never mirror a sign.
        shift: The largest move by whole pixels, as a share of the side. 0.125 is CIFAR's usual padded crop.
        blur: The largest deviation of a Gaussian blur, in 32nds of the side.
        tone: The largest change in log gamma and log saturation. Each channel's gain also changes by 0.4 of it.
    """

    warp: float = 0.1
    light: float = 0.3
    erase: float = 0.0
    mirror: float = 0.0
    shift: float = 0.0
    blur: float = 0.0
    tone: float = 0.0

    def __post_init__(self) -> None:
        require(all(0 <= value <= 1 for value in vars(self).values()), "each augment setting must be between 0 and 1")

    def __call__(self, images: Tensor) -> Tensor:
        count, channels, height, width = images.shape

        def spread(*shape: int) -> Tensor:
            return 2 * torch.rand(count, *shape, device=images.device) - 1

        def chosen(share: float) -> Tensor:
            return spread(1, 1, 1) < 2 * share - 1

        def band(extent: int) -> Tensor:
            return (torch.linspace(-1, 1, extent, device=images.device) - spread(1)).abs() < 0.15 + 0.1 * spread(1)

        if self.mirror:
            images = images.flip(3).where(chosen(self.mirror), images)
        if reach := round(self.shift * min(height, width)):
            top, left = torch.randint(2 * reach + 1, (2, count), device=images.device)
            crops = F.pad(images, [reach] * 4).unfold(2, height, 1).unfold(3, width, 1)
            images = crops[torch.arange(count, device=images.device), :, top, left]
        if self.warp:
            with torch.autocast(images.device.type, enabled=False):  # bf16 cannot tell neighbouring pixels apart
                pose = torch.eye(2, 3, device=images.device) + self.warp * spread(2, 3)
                grid = F.affine_grid(pose, list(images.shape), align_corners=False)
                images = F.grid_sample(images, grid, padding_mode="border", align_corners=False)
        if self.light:
            images = images * (self.light * (spread(1, 1, 1) + spread(channels, 1, 1) / 6)).exp()
        if self.blur:
            deviation = 0.01 + self.blur * min(height, width) / 64 * (spread(1, 1, 1) + 1)
            places = (torch.arange(extent, device=images.device) for extent in (height, width))
            down, across = ((-((axis[:, None] - axis) / deviation).square() / 2).softmax(3) for axis in places)
            with torch.autocast(images.device.type, enabled=False):
                images = down.where(down > 1e-6, 0) @ images @ across.where(across > 1e-6, 0).mT
        if self.tone:
            images = images.clamp(1e-3, 1) ** (self.tone * spread(1, 1, 1)).exp()
            images = images.mean(1, keepdim=True).lerp(images, (self.tone * spread(1, 1, 1)).exp())
            images = images * (0.4 * self.tone * spread(channels, 1, 1)).exp()
        if self.erase:
            patch = band(height)[:, None, :, None] & band(width)[:, None, None] & chosen(self.erase)
            images = images.where(~patch, (spread(1, 1, 1) + 1) / 2)
        return images.clamp(0, 1).contiguous(memory_format=torch.channels_last)
