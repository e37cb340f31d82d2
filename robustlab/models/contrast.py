"""Per-image contrast normalisation."""

from torch import Tensor

FLOOR = 0.03
"""Added to the deviation, so that the noise in a nearly flat image is not blown up."""


def normalise_contrast(images: Tensor, mask: Tensor | None = None, floor: float = FLOOR) -> Tensor:
    """Give each image mean 0 and deviation about 1 over the pixels in `mask` (height x width), and zero the rest."""
    axes, share = (1, 2, 3), 1 if mask is None else mask.mean()
    inside = images if mask is None else images * mask
    centred = images - inside.mean(axes, keepdim=True) / share
    if mask is not None:
        centred = centred * mask
    return centred * ((centred * centred).mean(axes, keepdim=True) / share + floor**2).rsqrt()
