"""Image files into one uint8 tensor, decoded once and then read from the cache."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from robustlab.data import Split
from robustlab.errors import UserError, require
from robustlab.files import cached
from robustlab.images import fit_image, read_image
from robustlab.progress import bar

LARGEST_SET = 16 << 30
"""Bytes of decoded images in one split."""


@dataclass(frozen=True)
class Sample:
    """Attributes:
    box: Left, top, right and bottom pixel, inclusive.
    frame: The width and height that the annotations give the file.
    track: Shared by the frames of one physical object.
    """

    path: Path
    label: int
    box: tuple[int, ...] | None = None
    frame: tuple[int, ...] | None = None
    track: str = ""


def _decode(sample: Sample, shape: Sequence[int]) -> np.ndarray:
    image = read_image(sample.path)
    height, width = image.shape[:2]
    if sample.frame and sample.frame != (width, height):
        stated = "x".join(map(str, sample.frame))
        raise UserError(f"{sample.path} is {width}x{height}, but its CSV says {stated}; was it resized afterwards?")
    if sample.box:
        left, top, right, bottom = sample.box
        inside = 0 <= left < right <= width and 0 <= top < bottom <= height
        require(inside, f"{sample.path} is {width}x{height}, so its box {sample.box} does not fit; was it resized?")
        image = image[top : bottom + 1, left : right + 1]
    return fit_image(image, shape)


def decode(samples: Sequence[Sample], shape: Sequence[int], title: str) -> Split:
    """The cache's key covers each file's place, size and times, so a changed file is decoded again."""
    require(min(shape) >= 1 and shape[1] >= 8, "data.size must be at least 8")
    require(len(samples) * np.prod(shape, dtype=float) <= LARGEST_SET, f"{title} would take over 16 GiB in memory")
    key = hashlib.sha256(repr(tuple(shape)).encode())
    for sample in samples:
        stat = sample.path.stat()
        key.update(
            repr((str(sample.path.absolute()), sample.box, sample.frame, stat.st_size, stat.st_ctime_ns)).encode()
        )

    def pixels() -> np.ndarray:
        images = np.empty((len(samples), *shape), np.uint8)
        for index, sample in enumerate(bar(f"reading {title}", len(samples), samples)):
            images[index] = _decode(sample, shape)
        return images

    path = cached(f"images-{key.hexdigest()[:32]}.npy", lambda file: np.save(file, pixels()))
    return Split(torch.from_numpy(np.load(path)), torch.tensor([sample.label for sample in samples], dtype=torch.long))
