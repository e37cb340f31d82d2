"""`robustlab.attack`: any attack on any model, in batches."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from robustlab.attacks.core.checks import check_input
from robustlab.attacks.core.guard import device_of, isolated
from robustlab.attacks.core.spec import parse
from robustlab.attacks.judge import PROBE
from robustlab.attacks.prepared import Prepared
from robustlab.data.images import as_float


def attack(
    model: nn.Module,
    images: Tensor,
    labels: Tensor,
    spec: str,
    seed: int = 0,
    *,
    surrogate: Callable[[Tensor], Tensor] | None = None,
) -> Tensor:
    """Make adversarial examples for looking at or for scoring. To train on them, use `adversarial_loss` instead.

    The attack leaves an image as soon as the model misclassifies it, and images that are wrong to begin with come back
    unchanged. The same images and seed always give the same result.

    Args:
        model: Maps NCHW images in [0, 1] to logits. It is left as it was.
        images: Floats in [0, 1], or uint8.
        labels: One class number for each image.
        spec: The attack, such as `pgd:eps=8/255`.
        seed: For the attack's random starts.
        surrogate: A differentiable imitation of the model, to search through as well. The model still judges.

    Example:
        >>> attacked = robustlab.attack(model, images, labels, "strong:eps=8/255")
    """
    check_input(images, labels)
    device, parsed = device_of(model, images.device), parse(spec)

    def load(first: int, count: int) -> tuple[Tensor, Tensor]:
        pixels, classes = images[first : first + count].detach(), labels[first : first + count]
        return as_float(pixels.to(device)).clamp(0, 1), classes.to(device, torch.long, copy=True)

    with isolated(model, device, seed, surrogate):
        prepared = Prepared(model, *load(0, PROBE), surrogate=surrogate)
        firsts = range(0, len(images), size := len(images) if parsed.kind.joint else prepared.at_once(parsed, images))
        return torch.cat([prepared.worst_case(parsed, *load(first, size), seed).to(images.device) for first in firsts])
