"""Rules for the next point of an ascent."""

import math

import torch
from torch import Tensor

from robustlab.attacks.core.spaces import PerImage, Space, column, unit


class Steps(PerImage):
    """`count` steps of one size."""

    def __init__(self, count: int, size: float) -> None:
        self.count, self.size = count, size

    def move(self, step: int, space: Space, variables: Tensor, loss: Tensor, gradient: Tensor) -> Tensor:
        return space.project(variables.add(space.direction(gradient), alpha=self.size_at(step)))

    def size_at(self, step: int) -> float:
        return self.size


class CosineSteps(Steps):
    """Steps that shrink from `size` to nothing."""

    def size_at(self, step: int) -> float:
        return self.size * (1 + math.cos(math.pi * step / self.count)) / 2


class MomentumSteps(CosineSteps):
    """Cosine steps along a running mean of the gradient (Dong et al., 2018), which evens out a noisy one."""

    def move(self, step: int, space: Space, variables: Tensor, loss: Tensor, gradient: Tensor) -> Tensor:
        self.mean: Tensor = unit(gradient) + 0.7 * self.mean if step else unit(gradient)
        return super().move(step, space, variables, loss, self.mean)


class AutoSteps(Steps):
    """APGD's rule (Croce and Hein, 2020): momentum, and a step that halves for each image whose loss has stalled."""

    def move(self, step: int, space: Space, variables: Tensor, loss: Tensor, gradient: Tensor) -> Tensor:
        if step == 0:
            self.sizes, self.rises = torch.full_like(loss, self.size), torch.zeros_like(loss)
            self.previous, self.best, self.best_gradient = variables, variables, gradient
            self.last_loss = self.best_loss = self.checked_loss = loss
            self.halved = torch.ones_like(loss, dtype=torch.bool)
            self.window = self.next_check = max(int(0.22 * self.count), 1)
        better = column(loss > self.best_loss, variables)
        self.best = variables.where(better, self.best)
        self.best_gradient = gradient.where(better, self.best_gradient)
        self.best_loss = loss.maximum(self.best_loss)
        self.rises, self.last_loss = self.rises + (loss > self.last_loss), loss
        if step == self.next_check:
            stalled = ~self.halved & (self.best_loss <= self.checked_loss)
            self.halved = (self.rises <= 0.75 * self.window) | stalled
            self.sizes = self.sizes / (1 + self.halved)
            variables = self.best.where(column(self.halved, variables), variables)
            gradient = self.best_gradient.where(column(self.halved, variables), gradient)
            self.rises, self.checked_loss = torch.zeros_like(loss), self.best_loss
            self.window = max(self.window - max(int(0.03 * self.count), 1), int(0.06 * self.count), 1)
            self.next_check += self.window
        ahead = space.project(variables + column(self.sizes, variables) * space.direction(gradient))
        if step:
            ahead = space.project(variables.lerp(ahead, 0.75) + 0.25 * (variables - self.previous))
        self.previous = variables
        return ahead
