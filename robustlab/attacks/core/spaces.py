"""Threat sets: how an attack's variables are projected, and how they render an image."""

import copy
from typing import Literal, Self

import torch
from torch import Tensor

from robustlab.attacks.core.noise import Noise

Norm = Literal["linf", "l2"]


def column(values: Tensor, like: Tensor) -> Tensor:
    """One value per image, shaped to broadcast against `like`."""
    return values.view(-1, *[1] * (like.ndim - 1))


def length(batch: Tensor) -> Tensor:
    return torch.linalg.vector_norm(batch, dim=tuple(range(1, batch.ndim)), keepdim=True)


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
    def __init__(self, images: Tensor, eps: float) -> None:
        super().__init__((images - eps).clamp_min(0), (images + eps).clamp_max(1))
        self.images, self.eps = images, eps

    def random(self, noise: Noise) -> Tensor:
        return self.project(self.images + (2 * noise.uniform() - 1) * self.eps)


class L2Ball(Space):
    def __init__(self, images: Tensor, eps: float) -> None:
        self.images, self.eps = images, eps

    def random(self, noise: Noise) -> Tensor:
        return self.project(self.images + unit(noise.normal()) * self.eps * noise.uniform(1, 1, 1))

    def project(self, variables: Tensor) -> Tensor:
        change = variables.clamp(0, 1) - self.images
        return (self.images + change * (self.eps / length(change).clamp_min(1e-12)).clamp_max(1)).clamp(0, 1)

    def direction(self, gradient: Tensor) -> Tensor:
        return unit(gradient)


Ball = LinfBall | L2Ball


def ball(images: Tensor, eps: float, norm: Norm) -> Ball:
    return LinfBall(images, eps) if norm == "linf" else L2Ball(images, eps)
