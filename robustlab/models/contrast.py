"""An image's contrast: measuring it, and normalising it."""

import torch
from torch import Tensor
from torch.nn import functional as F

FLOOR = 0.03
"""Added to the deviation, so that the noise in a nearly flat image is not blown up."""


def box_blur(maps: Tensor, side: int) -> Tensor:
    """The mean over a square around each pixel; as products of matrices, which a CPU does faster than pooling."""
    places = (torch.arange(extent, device=maps.device) for extent in maps.shape[2:])
    down, across = (((axis[:, None] - axis).abs() <= side // 2).to(maps) for axis in places)
    return (down / down.sum(1, keepdim=True)) @ maps @ (across / across.sum(1, keepdim=True)).T


def fine_detail(images: Tensor) -> Tensor:
    """The images less their 5x5 blur."""
    images = images.contiguous()
    return images - box_blur(images, 5)


def contrast_of(images: Tensor) -> Tensor:
    """For each image, the RMS of its fine detail over the middle five eighths, as images x 1 x 1 x 1."""
    rows, columns = (slice(extent * 3 // 16, extent - extent * 3 // 16) for extent in images.shape[2:])
    with torch.autocast(images.device.type, enabled=False):
        return (fine_detail(images)[..., rows, columns].square().mean((1, 2, 3), keepdim=True) + 1e-12).sqrt()


def normalise_contrast(images: Tensor, mask: Tensor | None = None, floor: float = FLOOR) -> Tensor:
    """Give each image mean 0 and deviation about 1 over the pixels in `mask` (height x width), and zero the rest."""
    # As one row for each image, in the order of its memory, it is a layer norm: one pass each way rather than a dozen.
    axis = 1 if images.is_contiguous() else 3
    pixels = images.movedim(1, axis)
    rows, gain = pixels.flatten(1), None
    with torch.autocast(images.device.type, enabled=False):
        if mask is not None:
            inside = mask.expand(1, *images.shape[1:]).movedim(1, axis).flatten()
            stretch, gain = inside * inside.mean().rsqrt(), inside * inside.mean().sqrt()
            rows = torch.addr(rows * stretch, rows @ (inside / inside.sum()), -stretch)
        return F.layer_norm(rows, rows.shape[1:], gain, eps=floor**2).view_as(pixels).movedim(axis, 1)
