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

SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".gif", ".bmp", ".tif", ".tiff", ".webp", ".avif", ".jp2"),
    *(".ppm", ".pgm", ".pbm", ".pnm"),
)
MAX_PIXELS = 64_000_000


def image_files(folder: Path, others: list[Path] | None = None) -> list[Path]:
    """Every image below `folder`, in a fixed order. Hidden names are skipped, and other files are added to `others`."""
    found = []
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith("."):
            continue
        if entry.is_dir(follow_symlinks=False):
            found += image_files(folder / entry.name, others)
        elif entry.name.lower().endswith(SUFFIXES):
            found.append(folder / entry.name)
        elif others is not None:
            others.append(folder / entry.name)
    return found


def _rgb(image: Image.Image, path: Path) -> np.ndarray:
    if image.mode == "F" or (image.mode == "I" and image.format == "TIFF"):
        raise UserError(f"{path}: its pixels are 32-bit numbers, whose range is unknown; save it with 8 or 16 bits")
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow's conversion would clip
        levels = np.asarray(image)
        require(not 0 < levels.max() < 256, f"{path}: it has 16 bits but no value above 255; save it with 8 bits")
        return np.repeat((levels >> 8).astype(np.uint8)[..., None], 3, axis=2)
    if image.has_transparency_data:
        for shade in "white", "black":  # black is for a drawing that is itself white
            shown = np.array(Image.alpha_composite(Image.new("RGBA", image.size, shade), image.convert("RGBA")))[
                ..., :3
            ]
            if shown.min() < 250:
                break
        return np.ascontiguousarray(shown)
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def read_image(path: Path) -> np.ndarray:
    """Height x width x RGB, as uint8. What is transparent is shown on white."""
    require(path.is_file(), f"{path}: no such image")
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            ImageOps.exif_transpose(image, in_place=True)
            return _rgb(image, path)
    except UserError:
        raise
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
    """As float32 in [0, 1]."""
    return images.float().div_(255) if images.dtype == torch.uint8 else images.float()


def as_bytes(images: Tensor) -> Tensor:
    """As uint8, rounded."""
    return images if images.dtype == torch.uint8 else (images.detach() * 255).round_().clamp_(0, 255).to(torch.uint8)
