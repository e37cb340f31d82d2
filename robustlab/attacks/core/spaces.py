"""Threat sets: how an attack's variables are projected, and how they render an image."""

import copy
from typing import Any, Literal, Self

import torch
from torch import Tensor

from robustlab.attacks.core.noise import Noise

Norm = Literal["linf", "l2", "l1"]
DenseNorm = Literal["linf", "l2"]
"""For the attacks that have no form for L1."""
Metric = Literal["linf", "l2", "l1", "l0"]
"""L0 counts the values that change, with each channel of a pixel counted by itself."""


def column(values: Tensor, like: Tensor) -> Tensor:
    """One value per image, shaped to broadcast against `like`."""
    return values.view(-1, *[1] * (like.ndim - 1))


def length(batch: Tensor) -> Tensor:
    """Each entry's L2 norm, shaped to broadcast against the batch."""
    return torch.linalg.vector_norm(batch, dim=tuple(range(1, batch.ndim)), keepdim=True)


def size_of(change: Tensor, norm: Metric) -> Tensor:
    """Each entry's norm."""
    axes = tuple(range(1, change.ndim))
    if norm in ("l1", "l0"):
        return (change.abs() if norm == "l1" else (change != 0).float()).sum(axes)
    return change.abs().amax(axes) if norm == "linf" else length(change).flatten()


def unit(batch: Tensor) -> Tensor:
    """Each entry at length 1; scaled first, so that a tiny gradient does not underflow when squared."""
    batch = batch / batch.abs().amax(tuple(range(1, batch.ndim)), keepdim=True).clamp_min(1e-37)
    return batch / length(batch).clamp_min(1)


def eight_bit(images: Tensor) -> Tensor:
    """Clipped and rounded as a saved image would be, with the gradient passing through the rounding."""
    images = images.clamp(0, 1)
    if not images.requires_grad:
        return images.mul_(255).round_().div_(255)
    return (images.detach() * 255).round() / 255 + (images - images.detach())


class PerImage:
    """State in which every public tensor attribute has one entry per image."""

    def take(self, index: Tensor) -> Self:
        """A copy for the images at `index` alone."""
        part = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, Tensor) and not name.startswith("_"):
                setattr(part, name, value[index])
        return part


class Space(PerImage):
    """By default the variables are the image, and steps follow the gradient's sign."""

    def project(self, variables: Tensor) -> Tensor:
        raise NotImplementedError

    def render(self, variables: Tensor) -> Tensor:
        return variables

    def direction(self, gradient: Tensor) -> Tensor:
        return gradient.sign()


class Box(Space):
    """Each pixel between its own bounds."""

    def __init__(self, low: Tensor, high: Tensor) -> None:
        self.low, self.high = low, high

    def project(self, variables: Tensor) -> Tensor:
        return variables.clamp(self.low, self.high)


class LinfBall(Box):
    """The images within `eps` of `images` in every pixel. In any ball, `eps` may be a `column`, one for each image."""

    def __init__(self, images: Tensor, eps: Any) -> None:
        super().__init__((images - eps).clamp_min(0), (images + eps).clamp_max(1))
        self.images, self.eps = images, eps

    def random(self, noise: Noise, surface: bool = False) -> Tensor:
        """A uniform point. Its largest change is as good as eps, so it is on the `surface` in any case."""
        return self.project(self.images + (2 * noise.uniform() - 1) * self.eps)


class L2Ball(Space):
    """The images within a Euclidean distance of `eps`."""

    def __init__(self, images: Tensor, eps: Any) -> None:
        self.images, self.eps = images, eps

    def random(self, noise: Noise, surface: bool = False) -> Tensor:
        """A point in a random direction: at a random distance, or on the ball's `surface`."""
        return self.project(self.images + unit(noise.normal()) * self.eps * (1 if surface else noise.uniform(1, 1, 1)))

    def project(self, variables: Tensor) -> Tensor:
        change = variables.clamp(0, 1) - self.images
        return (self.images + change * (self.eps / length(change).clamp_min(1e-12)).clamp_max(1)).clamp(0, 1)

    def direction(self, gradient: Tensor) -> Tensor:
        return unit(gradient)


class L1Ball(Space):
    """The images whose changes add up to `eps` at most."""

    def __init__(self, images: Tensor, eps: Any) -> None:
        self.images, self.eps = images, eps

    def random(self, noise: Noise, surface: bool = False) -> Tensor:
        """A change to a few random values."""
        return self.project(self.images + noise.normal() / 4)

    def project(self, variables: Tensor) -> Tensor:
        """Onto the part of the ball within [0, 1] (Croce and Hein, 2021): every change shrinks by one amount."""
        change, axes = variables - self.images, (1, 2, 3)
        size, room = change.abs(), room_towards(self.images, change)
        high = size.amax(axes, keepdim=True) * (size.minimum(room).sum(axes, keepdim=True) > self.eps)
        low = torch.zeros_like(high)
        for _ in range(16):
            over = (size - (middle := (low + high) / 2)).clamp_min_(0).minimum(room).sum(axes, keepdim=True) > self.eps
            low, high = middle.where(over, low), high.where(over, middle)
        kept = (size - low).clamp_min_(0).minimum(room)
        kept = kept * (self.eps / kept.sum(axes, keepdim=True).clamp_min(1e-12)).clamp_max(1)
        return (self.images + change.sign() * kept).clamp(0, 1)

    def direction(self, gradient: Tensor) -> Tensor:
        """Mostly along the steepest values. It is longer than 1, since the projection takes most of a step back."""
        weight = unit(gradient).square() * (room_towards(self.images, gradient) > 0)
        return 2 * gradient.sign() * weight / weight.sum((1, 2, 3), keepdim=True).clamp_min(1e-30)


def room_towards(images: Tensor, direction: Tensor) -> Tensor:
    """How far each value can move the way that `direction` points, and stay in [0, 1]."""
    return torch.where(direction > 0, 1 - images, images)


Ball = LinfBall | L2Ball | L1Ball


def ball(images: Tensor, eps: float | Tensor, norm: Norm) -> Ball:
    """The images within `eps` of `images`, and within [0, 1]."""
    return LinfBall(images, eps) if norm == "linf" else L2Ball(images, eps) if norm == "l2" else L1Ball(images, eps)
