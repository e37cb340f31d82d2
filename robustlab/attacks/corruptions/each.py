"""Running an OpenCV function on every image of a batch."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from robustlab.attacks.noise import Noise


def each(images: Tensor, noise: Noise, change: Callable[[np.ndarray, np.random.Generator], np.ndarray]) -> Tensor:
    """`change` gets one height x width x channels image and that image's generator."""
    arrays = images.permute(0, 2, 3, 1).contiguous().cpu().numpy()
    pairs = zip(arrays, noise.generators, strict=True)
    changed = np.stack([change(image, random).reshape(image.shape) for image, random in pairs])
    return torch.from_numpy(changed).to(images).permute(0, 3, 1, 2)
