"""Contrast, elastic transform, pixelation and JPEG compression."""

import io
from collections.abc import Callable

import cv2
import numpy as np
from PIL import Image
from torch import Tensor

from robustlab.attacks.corruptions.each import each
from robustlab.attacks.noise import Noise
from robustlab.images import as_bytes, as_float


def contrast(images: Tensor, noise: Noise, kept: float) -> Tensor:
    return images.mean((2, 3), keepdim=True).lerp(images, kept)


def elastic(images: Tensor, noise: Noise, strength: float, sigma: float, skew: float) -> Tensor:
    height, width = images.shape[2:]
    corners = np.array([width // 2, height // 2]) + min(height, width) // 3 * np.array([[1, 1], [1, -1], [-1, -1]])
    grid, window = np.mgrid[:height, :width][::-1].transpose(1, 2, 0), 2 * round(3 * sigma) + 1

    def change(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
        moved = corners + random.uniform(-skew, skew, (3, 2))
        affine = cv2.getAffineTransform(corners.astype(np.float32), moved.astype(np.float32))
        image = cv2.warpAffine(image, affine, (width, height), borderMode=cv2.BORDER_REFLECT_101)
        flow = random.uniform(-1, 1, (height, width, 2)).astype(np.float32)
        source = grid + strength * cv2.GaussianBlur(flow, (window, window), sigma, borderType=cv2.BORDER_REFLECT)
        across, down = np.ascontiguousarray(source.transpose(2, 0, 1), np.float32)
        return cv2.remap(image, across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)

    return each(images, noise, change)


def _each_picture(images: Tensor, change: Callable[[Image.Image], Image.Image]) -> Tensor:
    """An RGB image is one picture, and any other is a grey picture for each channel."""
    pixels = as_bytes(images if images.shape[1] == 3 else images.flatten(0, 1)[:, None])

    def changed(image: np.ndarray) -> np.ndarray:
        return np.asarray(change(Image.fromarray(image if image.shape[2] == 3 else image[..., 0])))

    return as_float(each(pixels, None, changed)).reshape(images.shape)


def pixelate(images: Tensor, noise: Noise, scale: float) -> Tensor:
    def coarsen(picture: Image.Image) -> Image.Image:
        small = max(int(picture.width * scale), 1), max(int(picture.height * scale), 1)
        return picture.resize(small, Image.Resampling.BOX).resize(picture.size, Image.Resampling.BOX)

    return _each_picture(images, coarsen)


def jpeg(images: Tensor, noise: Noise, quality: float) -> Tensor:
    def compress(picture: Image.Image) -> Image.Image:
        picture.save(file := io.BytesIO(), "JPEG", quality=int(quality))
        return Image.open(file)

    return _each_picture(images, compress)
