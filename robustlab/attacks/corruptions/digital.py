"""Contrast, elastic transform, pixelation and JPEG compression."""

import cv2
import numpy as np
import torch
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


def _box(source: int, target: int) -> Tensor:
    """The matrix by which Pillow's box filter resizes a column of `source` pixels."""
    identity = Image.fromarray(np.eye(source, dtype=np.float32))
    return torch.from_numpy(np.array(identity.resize((source, target), Image.Resampling.BOX)))


def pixelate(images: Tensor, noise: Noise, scale: float) -> Tensor:
    sides = [(side, max(int(side * scale), 1)) for side in images.shape[2:]]
    for sizes in sides, [pair[::-1] for pair in sides]:
        rows, columns = (_box(*pair).to(images) for pair in sizes)
        images = rows @ images @ columns.T
    return images


def jpeg(images: Tensor, noise: Noise, quality: float) -> Tensor:
    """An RGB image is one picture, and any other is a grey picture for each channel."""

    def compress(image: np.ndarray) -> np.ndarray:
        pixels, rgb = cv2.convertScaleAbs(image, alpha=255), image.shape[2] == 3
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if rgb else pixels
        file = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(quality)])[1]
        return np.float32(1 / 255) * np.asarray(
            cv2.imdecode(file, cv2.IMREAD_COLOR_RGB if rgb else cv2.IMREAD_GRAYSCALE)
        )

    return each(images if images.shape[1] == 3 else images.flatten(0, 1)[:, None], None, compress).reshape(images.shape)
