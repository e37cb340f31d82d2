"""Running an OpenCV or NumPy function on every image of a batch, in threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor

from robustlab.attacks.core.noise import Noise


def each(images: Tensor, noise: Noise | None, change: Callable[..., np.ndarray]) -> Tensor:
    """`change` gets one height x width x channels image and, given `noise`, that image's generator."""
    arrays = images.permute(0, 2, 3, 1).contiguous().cpu().numpy()
    changed = np.empty_like(arrays)
    given: list[Any] = [arrays, noise.generators] if noise else [arrays]

    def work(share: np.ndarray) -> None:
        for index in share:
            changed[index] = change(*(part[index] for part in given)).reshape(arrays.shape[1:])

    with ThreadPoolExecutor(threads := torch.get_num_threads()) as pool:
        list(pool.map(work, np.array_split(np.arange(len(arrays)), threads)))
    return torch.from_numpy(changed).to(images.device).permute(0, 3, 1, 2)
