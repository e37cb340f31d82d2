"""Contrast, elastic transform, pixelation and JPEG compression."""

import io

import cv2
import numpy as np
from PIL import Image
from torch import Tensor

from robustlab.attacks.corruptions.each import each
from robustlab.attacks.noise import Noise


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


def _pictures(image: np.ndarray) -> list[Image.Image]:
    """An RGB image as one picture, and any other as a grey picture for each channel."""
    pixels = (image * 255).round().astype(np.uint8)
    return [Image.fromarray(plane) for plane in ([pixels] if pixels.shape[2] == 3 else pixels.transpose(2, 0, 1))]


def pixelate(images: Tensor, noise: Noise, scale: float) -> Tensor:
    def coarsen(picture: Image.Image) -> np.ndarray:
        small = max(int(picture.width * scale), 1), max(int(picture.height * scale), 1)
        return np.asarray(picture.resize(small, Image.Resampling.BOX).resize(picture.size, Image.Resampling.BOX))

    return each(images, noise, lambda image, _: np.dstack([coarsen(part) for part in _pictures(image)])) / 255


def jpeg(images: Tensor, noise: Noise, quality: float) -> Tensor:
    def compress(picture: Image.Image) -> np.ndarray:
        picture.save(file := io.BytesIO(), "JPEG", quality=int(quality))
        return np.asarray(Image.open(file))

    return each(images, noise, lambda image, _: np.dstack([compress(part) for part in _pictures(image)])) / 255
