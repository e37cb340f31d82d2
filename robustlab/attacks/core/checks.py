"""Checks on what goes into an attack and what comes out."""

import torch
from torch import Tensor

from robustlab.attacks.core.spaces import Norm, size_of
from robustlab.runtime.errors import NotFiniteError, UserError, require


def check_input(images: Tensor, labels: Tensor) -> None:
    """Refuse anything but a batch of images in [0, 1], with a class number for each."""
    require(images.ndim == 4 and len(images), f"expected a batch of images, NCHW, not shape {tuple(images.shape)}")
    whole = labels.shape == images.shape[:1] and not labels.is_floating_point()
    require(
        whole, f"expected one class number for each of {len(images)} images, not {labels.dtype} {tuple(labels.shape)}"
    )
    if images.dtype != torch.uint8:
        low, high = map(float, images.detach().aminmax())
        hint = "give images in [0, 1], and normalise inside the model"
        require(low >= -1e-6 and high <= 1 + 1e-6, f"pixel values run from {low:.3g} to {high:.3g}; {hint}")


def check_logits(logits: object, labels: Tensor) -> None:
    """For clean images. Minus infinity is fine: it is the logarithm of a zero probability."""
    if not isinstance(logits, Tensor) or logits.ndim != 2 or len(logits) != len(labels) or logits.shape[1] < 2:
        got = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
        raise UserError(f"the model must return one row of at least 2 logits for each image, not {got}")
    if not logits.amax(1).isfinite().all():
        raise NotFiniteError("the model returns NaN or infinite logits on clean images")
    low, high = map(int, labels.aminmax())
    require(
        low >= 0 and high < logits.shape[1],
        f"labels run from {low} to {high}, but the model has {logits.shape[1]} classes",
    )


def check_output(attacked: Tensor, images: Tensor, ball: tuple[Norm, float] | None, name: str) -> None:
    """Refuse an attack's images if they leave [0, 1] or the attack's ball."""
    in_range = attacked.shape == images.shape and bool(((attacked >= 0) & (attacked <= 1)).all())
    require(in_range, f"attack {name!r} returned images that are not in [0, 1]")
    if ball:
        size = float(size_of(attacked - images, ball[0]).max())
        require(size <= ball[1] * (1 + 1e-4) + 1e-6, f"attack {name!r} moved an image by {size:.4g}, past its eps")


def is_right(logits: Tensor, labels: Tensor) -> Tensor:
    """The one verdict behind every figure. NaN is never right."""
    return (logits.argmax(1) == labels) & ~logits.isnan().any(1)
