"""Image files as RGB arrays, and the conversion between stored bytes and the [0, 1] floats that models take."""

import os
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from robustlab.runtime.errors import UserError, require

SUFFIXES = ".png", ".jpg", ".jpeg", ".ppm", ".pgm", ".bmp", ".tif", ".tiff", ".webp"
MAX_PIXELS = 64_000_000


def image_files(folder: Path) -> list[Path]:
    """Every image below `folder`, in a fixed order, without hidden files and folders."""
    found = []
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith("."):
            continue
        if entry.is_dir(follow_symlinks=False):
            found += image_files(folder / entry.name)
        elif entry.name.lower().endswith(SUFFIXES):
            found.append(folder / entry.name)
    return found


def read_image(path: Path) -> np.ndarray:
    """Height x width x RGB, as uint8."""
    require(path.is_file(), f"{path}: no such image")
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode.startswith("I"):  # 16-bit grey, which Pillow's conversion would clip
                return np.repeat((np.asarray(image) >> 8).astype(np.uint8)[..., None], 3, axis=2)
            return np.array(image if image.mode == "RGB" else image.convert("RGB"))
    except Image.DecompressionBombError:
        raise UserError(f"{path}: an image may have at most {MAX_PIXELS:,} pixels") from None
    except (OSError, ValueError, SyntaxError):
        with path.open("rb") as file:
            pointer = file.read(23) == b"version https://git-lfs"
        cause = "a Git LFS pointer, not an image; run 'git lfs pull'" if pointer else "damaged, or not an image"
        raise UserError(f"{path}: {cause}") from None


def read_mask(path: Path) -> Tensor:
    """A picture that is light where stickers may go, as a boolean height x width tensor."""
    mask = torch.from_numpy(read_image(path).mean(2) > 127)
    require(mask.any(), f"{path}: the mask is all dark; paint white where stickers may go")
    return mask


def resize(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """By area when shrinking, else bilinear."""
    shrinking = image.shape[0] >= height and image.shape[1] >= width
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def fit_image(image: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """An RGB array as a model's input of `shape`: (1 or 3 channels, height, width)."""
    image = resize(image, *shape[1:])
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[None] if shape[0] == 1 else image.transpose(2, 0, 1)


def as_float(images: Tensor) -> Tensor:
    return images.float().div_(255) if images.dtype == torch.uint8 else images.float()


def as_bytes(images: Tensor) -> Tensor:
    return images if images.dtype == torch.uint8 else (images.detach() * 255).round_().clamp_(0, 255).to(torch.uint8)
