"""Gradients across steps that have none: the backward-pass approximation of Athalye et al. (2018)."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F


class _Through(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, value: Tensor, smooth: Tensor) -> Tensor:
        return value.clone()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, gradient


def through(value: Tensor, smooth: Tensor) -> Tensor:
    """`value` on the way forward, and the gradient of `smooth`, which has its shape, on the way back."""
    return _Through.apply(value.detach(), smooth.to(value.dtype))


def _interleaved(batch: Tensor, count: int) -> bool:
    """Whether a batch of several versions of `count` images has each image's versions side by side."""
    rows = batch.detach().float().flatten(1)
    return bool(rows.view(count, -1, rows.shape[1]).var(1).sum() < rows.view(-1, count, rows.shape[1]).var(0).sum())


def versions(batch: Tensor, count: int) -> Tensor:
    """A batch that holds one or more versions of each of `count` images, as version x image x the rest."""
    if len(batch) > count and _interleaved(batch, count):
        return batch.unflatten(0, (count, -1)).transpose(0, 1)
    return batch.unflatten(0, (-1, count))


def shows(given: object, images: Tensor) -> bool:
    """Whether `given` is shaped like `images` after preprocessing: resized, recoloured, repeated or flattened."""
    if not (isinstance(given, Tensor) and given.is_floating_point() and given.ndim > 1) or len(given) % len(images):
        return False
    if given.ndim == 4 and 4 * min(given.shape[2:]) > min(images.shape[2:]):
        return True
    return given.shape[1:].numel() == images.shape[1:].numel()


def bridge(images: Tensor, given: Tensor) -> Tensor:
    """`given`, which `shows` the images, with a gradient as if it had been made from them pixel by pixel."""
    if len(given) > len(images):
        copies = len(given) // len(images)
        interleaved = _interleaved(given, len(images))
        images = images.repeat_interleave(copies, 0) if interleaved else images.repeat(copies, 1, 1, 1)
    if given.ndim != 4:
        return through(given, images.reshape(given.shape))
    if given.shape[1:] == images.permute(0, 2, 3, 1).shape[1:] != images.shape[1:]:
        return bridge(images, given.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
    if given.shape[2:] != images.shape[2:]:
        images = F.interpolate(images, given.shape[2:], mode="bilinear")
    pixels = images.flatten(2).float()
    return through(given, (_colour_map(pixels.detach(), given.detach().flatten(2).float()) @ pixels).view(given.shape))


def _colour_map(pixels: Tensor, given: Tensor) -> Tensor:
    """For each image, the matrix from its channels to those of `given`.

    It is the identity, rescaled, unless a least-squares fit is clearly better. That covers BGR, grey, other colour
    spaces and thermometer codes.
    """
    pixels, given = (values - values.mean(2, keepdim=True) for values in (pixels, given.nan_to_num()))
    gram, identity = pixels @ pixels.mT, torch.eye(pixels.shape[1], device=pixels.device)
    ridge = 1e-4 * gram.diagonal(dim1=1, dim2=2).sum(1)[:, None, None] + 1e-8
    fitted = torch.linalg.solve(gram + ridge * identity, pixels @ given.mT).mT
    if given.shape != pixels.shape:
        return fitted
    scaled = identity * ((given.norm(dim=2) + 1e-3) / (pixels.norm(dim=2) + 1e-3))[..., None]
    fitted_error, scaled_error = ((matrix @ pixels - given).square().sum((1, 2)) for matrix in (fitted, scaled))
    explained = fitted_error < 0.2 * scaled_error.minimum(given.square().sum((1, 2)))
    return fitted.where(explained[:, None, None], scaled)
