"""Image files into one uint8 tensor, decoded once and then read from the cache."""

import hashlib
import math
import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader

from robustlab.data.images import fit_image, read_image
from robustlab.data.preprocessing import Preprocessing
from robustlab.data.split import CHUNK_BYTES, Split
from robustlab.runtime.errors import UserError, require
from robustlab.runtime.files import cached
from robustlab.runtime.progress import bar

Fit = Callable[[np.ndarray], np.ndarray]
DECODER = 2
"""Part of the cache's key. Raise it whenever the same file would be decoded to other pixels."""
LARGEST_SIDE = 2048
PER_WORKER = 256
"""The fewest images that pay for starting a process."""


class Sample(NamedTuple):
    """One image file, or a part of one.

    Attributes:
        box: Left, top, right and bottom pixel, inclusive.
        frame: The width and height that the annotations give the file.
        track: Shared by the frames of one physical object.
    """

    path: str
    label: int
    box: tuple[int, ...] | None = None
    frame: tuple[int, ...] | None = None
    track: str = ""


def _decode(sample: Sample, fit: Fit) -> np.ndarray:
    image = read_image(Path(sample.path))
    height, width = image.shape[:2]
    if sample.frame and sample.frame != (width, height):
        stated = "x".join(map(str, sample.frame))
        raise UserError(f"{sample.path} is {width}x{height}, but its CSV says {stated}; was it resized afterwards?")
    if sample.box:
        left, top, right, bottom = sample.box
        inside = 0 <= left < right <= width and 0 <= top < bottom <= height
        require(inside, f"{sample.path} is {width}x{height}, so its box {sample.box} does not fit; was it resized?")
        image = image[top : bottom + 1, left : right + 1]
    return fit(image)


def _decode_all(samples: list[Sample], fit: Fit) -> bytes | UserError:
    """A fault is returned, since a DataLoader would put its worker's traceback into the message."""
    try:
        return b"".join(_decode(sample, fit).tobytes() for sample in samples)
    except UserError as error:
        return error


def decode(
    samples: Sequence[Sample], shape: Sequence[int], title: str, preprocessing: Preprocessing | None = None
) -> Split:
    """The images resized to `shape`, or else as a model's own `preprocessing` makes them.

    The tensor is mapped from the cache's file, so a set that is larger than memory streams from disk.
    The cache's key covers each file's place, size and time of change, so a changed file is decoded again.
    """
    require(8 <= shape[1] <= LARGEST_SIDE, f"data.size must be from 8 to {LARGEST_SIDE}")
    shape = preprocessing.shape if preprocessing else tuple(shape)
    fit = preprocessing.of_pixels if preprocessing else partial(fit_image, shape=shape)
    method = DECODER, shape, preprocessing and preprocessing.description
    key, here = hashlib.sha256(repr(method).encode()), os.getcwd()
    for sample in samples:
        stat = os.stat(path := os.path.join(here, sample.path))
        key.update(repr((path, sample.box, sample.frame, stat.st_size, stat.st_ctime_ns)).encode())

    def write(file: BinaryIO) -> None:
        workers = min(torch.get_num_threads(), len(samples) // PER_WORKER) if sys.platform == "linux" else 0
        forked: Any = {"num_workers": workers, "multiprocessing_context": "fork"} if workers > 1 else {}
        size = max(min(PER_WORKER // 4, CHUNK_BYTES // math.prod(shape)), 1)
        read = partial(_decode_all, fit=fit)
        loader: Any = DataLoader(samples, size, collate_fn=read, generator=torch.Generator(), **forked)  # type: ignore[arg-type]
        for pixels in bar(f"reading {title}", len(loader), loader):
            if isinstance(pixels, UserError):
                raise pixels
            file.write(pixels)

    labels = torch.tensor([sample.label for sample in samples], dtype=torch.long)
    with cached(f"images-{key.hexdigest()[:32]}.uint8", write).open("rb") as file:
        return Split.mapped(file, shape, torch.uint8, labels)
