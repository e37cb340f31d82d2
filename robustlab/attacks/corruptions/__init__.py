"""The 15 common corruptions of Hendrycks and Dietterich (2019), with their constants.

Each takes floats, and returns floats or, where that is quicker, bytes.
"""

from collections.abc import Callable
from typing import Any, Literal

from torch import Tensor

from robustlab.attacks.core.noise import Noise
from robustlab.attacks.core.spaces import eight_bit
from robustlab.attacks.core.victim import Victim
from robustlab.attacks.corruptions import blur, digital, grain, weather
from robustlab.data.images import as_float
from robustlab.runtime.errors import require

LARGEST_SMALL = 64
"""Images up to this side get CIFAR-10-C's constants, and larger ones ImageNet-C's."""

# fmt: off
Name = Literal[
    "gaussian-noise", "shot-noise", "impulse-noise", "defocus-blur", "glass-blur", "motion-blur", "zoom-blur",
    "snow", "frost", "fog", "brightness", "contrast", "elastic-transform", "pixelate", "jpeg-compression",
]

TABLE: dict[Name, tuple[Callable[..., Tensor], list[Any], list[Any]]] = {
    "gaussian-noise": (grain.gaussian, [0.04, 0.06, 0.08, 0.09, 0.10], [0.08, 0.12, 0.18, 0.26, 0.38]),
    "shot-noise": (grain.shot, [500, 250, 100, 75, 50], [60, 25, 12, 5, 3]),
    "impulse-noise": (grain.impulse, [0.01, 0.02, 0.03, 0.05, 0.07], [0.03, 0.06, 0.09, 0.17, 0.27]),
    "defocus-blur": (blur.defocus, [(0.3, 0.4), (0.4, 0.5), (0.5, 0.6), (1, 0.2), (1.5, 0.1)],
                     [(3, 0.1), (4, 0.5), (6, 0.5), (8, 0.5), (10, 0.5)]),
    "glass-blur": (blur.glass, [(0.05, 1, 1), (0.25, 1, 1), (0.4, 1, 1), (0.25, 1, 2), (0.4, 1, 2)],
                   [(0.7, 1, 2), (0.9, 2, 1), (1, 2, 3), (1.1, 3, 2), (1.5, 4, 2)]),
    "motion-blur": (blur.motion, [(6, 1), (6, 1.5), (6, 2), (8, 2), (9, 2.5)],
                    [(10, 3), (15, 5), (15, 8), (15, 12), (20, 15)]),
    "zoom-blur": (blur.zoom, [(7, 0.01), (12, 0.01), (16, 0.01), (21, 0.01), (26, 0.01)],
                  [(12, 0.01), (16, 0.01), (11, 0.02), (13, 0.02), (11, 0.03)]),
    "snow": (weather.snow,
             [(0.1, 0.2, 1, 0.6, 8, 3, 0.95), (0.1, 0.2, 1, 0.5, 10, 4, 0.9), (0.15, 0.3, 1.75, 0.55, 10, 4, 0.9),
              (0.25, 0.3, 2.25, 0.6, 12, 6, 0.85), (0.3, 0.3, 1.25, 0.65, 14, 12, 0.8)],
             [(0.1, 0.3, 3, 0.5, 10, 4, 0.8), (0.2, 0.3, 2, 0.5, 12, 4, 0.7), (0.55, 0.3, 4, 0.9, 12, 8, 0.7),
              (0.55, 0.3, 4.5, 0.85, 12, 8, 0.65), (0.55, 0.3, 2.5, 0.85, 12, 12, 0.55)]),
    "frost": (weather.frost, [(1, 0.2), (1, 0.3), (0.9, 0.4), (0.85, 0.4), (0.75, 0.45)],
              [(1, 0.4), (0.8, 0.6), (0.7, 0.7), (0.65, 0.7), (0.6, 0.75)]),
    "fog": (weather.fog, [(0.2, 3), (0.5, 3), (0.75, 2.5), (1, 2), (1.5, 1.75)],
            [(1.5, 2), (2, 2), (2.5, 1.7), (2.5, 1.5), (3, 1.4)]),
    "brightness": (weather.brightness, [0.05, 0.1, 0.15, 0.2, 0.3], [0.1, 0.2, 0.3, 0.4, 0.5]),
    "contrast": (digital.contrast, [0.75, 0.5, 0.4, 0.3, 0.15], [0.4, 0.3, 0.2, 0.1, 0.05]),
    "elastic-transform": (digital.elastic,
                          [(0, 0, 2.56), (1.6, 6.4, 2.24), (2.56, 1.92, 1.92), (3.2, 1.28, 1.6), (3.2, 0.96, 0.96)],
                          [(488, 170.8, 24.4), (488, 19.52, 48.8), (12.2, 2.44, 4.88), (17.08, 2.44, 4.88),
                           (29.28, 2.44, 4.88)]),
    "pixelate": (digital.pixelate, [0.95, 0.9, 0.85, 0.75, 0.65], [0.6, 0.5, 0.4, 0.3, 0.25]),
    "jpeg-compression": (digital.jpeg, [80, 65, 58, 50, 40], [25, 18, 15, 10, 7]),
}
# fmt: on


def corruption(
    victim: Victim,
    images: Tensor,
    labels: Tensor,
    seed: int,
    *,
    name: Name,
    severity: Literal[1, 2, 3, 4, 5] = 3,
    amount: float | None = None,
) -> Tensor:
    """`amount` replaces the severity's constant, for the corruptions that have just one."""
    apply, small, large = TABLE[name]
    constants = (small if max(images.shape[2:]) <= LARGEST_SMALL else large)[severity - 1]
    if not isinstance(constants, tuple):
        constants = (constants if amount is None else amount,)
    else:
        require(amount is None, f"{name} has several constants, so it takes a severity and no amount")
    changed = apply(images, Noise(images, seed), *constants)
    return eight_bit(changed) if changed.is_floating_point() else as_float(changed)
