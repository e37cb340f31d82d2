"""The part of an image that a patch attack may repaint."""

from dataclasses import dataclass
from typing import Protocol, TypeGuard

import torch
from torch import Tensor
from torch.nn import functional as F

from robustlab.runtime.errors import require


@dataclass(frozen=True)
class Patch:
    """A square of side `size` anywhere in an image of `shape` (height, width), or else the pixels of `mask`."""

    shape: tuple[int, int]
    size: int | None = None
    mask: Tensor | None = None

    def __post_init__(self) -> None:
        fits = self.size is None or self.size <= min(self.shape)
        require(fits, f"a patch of size {self.size} does not fit a {self.shape[0]}x{self.shape[1]} image")

    def __str__(self) -> str:
        if self.mask is None:
            return f"a {self.size}x{self.size} patch anywhere"
        return f"a patch on {int(self.mask.sum())} fixed pixels"

    def totals(self, values: Tensor, window: int, stride: int) -> Tensor:
        """For each place that the patch can take, the sum of `values` over the square windows that it touches.

        `values` is (..., rows, columns) of windows, and the result is (..., places).
        """
        if self.mask is not None:
            touched = F.max_pool2d(self.mask[None].to(values), window, stride)[0]
            return (values * touched).sum((-2, -1))[..., None]
        assert self.size
        touches = []
        for extent, count in zip(self.shape, values.shape[-2:], strict=True):
            patch = torch.arange(extent - self.size + 1, device=values.device)[:, None]
            windows = torch.arange(count, device=values.device) * stride
            touches.append(((windows < patch + self.size) & (patch < windows + window)).to(values))
        return ((values @ touches[1].T).mT @ touches[0].T).flatten(-2)

    def covers(self, count: int) -> Tensor:
        """Masks (number x 1 x height x width) of which one hides the patch wherever it is; up to `count` an axis."""
        if self.mask is not None:
            return self.mask[None, None].cpu()
        assert self.size
        bands = []
        for extent in self.shape:
            stride = -(-(extent - self.size + 1) // count)
            side, pixels = self.size + stride - 1, torch.arange(extent)
            starts = torch.arange(0, extent - self.size + 1, stride).clamp_max(extent - side)[:, None]
            bands.append((pixels >= starts) & (pixels < starts + side))
        return (bands[0][:, None, :, None] & bands[1][None, :, None, :]).reshape(-1, 1, *self.shape)


class ProvesPatches(Protocol):
    """A model that can bound, in one pass, what a patch does to its scores."""

    def within_reach(self, images: Tensor, labels: Tensor, patch: Patch) -> tuple[Tensor, Tensor]:
        """The logits, and as images x classes whether the patch might bring each other class level with the label."""


def proves_patches(model: object) -> TypeGuard[ProvesPatches]:
    """Whether the model follows the `ProvesPatches` protocol."""
    return hasattr(model, "within_reach")
