"""How many images go through a model at once."""

from collections.abc import Callable

import torch
from torch import Tensor


def usual_batch_size(images: Tensor, device: torch.device) -> int:
    """As many images as hold a fixed number of pixels, which is larger on a GPU."""
    pixels = 1024 * (2048 if device.type == "cuda" else 256)
    return max(pixels // images.shape[2:].numel(), 8)


def even_parts(values: Tensor, size: int) -> tuple[Tensor, ...]:
    """The fewest parts of at most `size` entries, as alike in length as can be; none if there are no entries."""
    return values.tensor_split(-(-len(values) // size)) if len(values) else ()


def batched(function: Callable[..., Tensor], size: int, *given: Tensor) -> Tensor:
    """`function` of the tensors, which have one entry for each image, on at most `size` images at a time."""
    if len(given[0]) <= size:
        return function(*given)
    return torch.cat([function(*parts) for parts in zip(*(even_parts(each, size) for each in given), strict=True)])
