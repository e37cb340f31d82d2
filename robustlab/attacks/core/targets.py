"""The class that a targeted attack tries to reach for each image."""

from collections.abc import Sequence

import torch
from torch import Tensor

from robustlab.attacks.core.noise import Noise
from robustlab.runtime.errors import require
from robustlab.runtime.text import class_index, plain_name


def targets_for(choice: str, images: Tensor, labels: Tensor, logits: Tensor, names: Sequence[str], seed: int) -> Tensor:
    """`choice` is `next`, `random` (any class but the label), `least-likely`, or one class by name or number."""
    classes, rule = logits.shape[1], None if choice in names else plain_name(choice)
    if rule == "next":
        return (labels + 1) % classes
    if rule == "random":
        return (labels + 1 + (Noise(images, seed, classes).uniform(1)[:, 0] * (classes - 1)).long()) % classes
    if rule == "least likely":
        return logits.scatter(1, labels[:, None], torch.inf).argmin(1)
    number = int(choice) if rule and choice.isascii() and choice.isdecimal() else class_index(choice, names)
    require(number < classes, f"target {number} is not one of the model's classes, 0 to {classes - 1}")
    return torch.full_like(labels, number)
