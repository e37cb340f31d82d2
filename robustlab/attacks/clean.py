"""No attack, so that a battery can have a row for clean accuracy on all images."""

from torch import Tensor

from robustlab.attacks.core.victim import Victim


def clean(victim: Victim, images: Tensor, labels: Tensor, seed: int) -> Tensor:
    """The images, unchanged."""
    return images
