"""Contrast, elastic transform, pixelation and JPEG compression."""

from functools import lru_cache

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from robustlab.attacks.core.noise import Noise
from robustlab.attacks.corruptions.each import each
from robustlab.data.images import as_bytes


def contrast(images: Tensor, noise: Noise, kept: float) -> Tensor:
    """Move each pixel towards its channel's mean."""
    return images.mean((2, 3), keepdim=True).lerp(images, kept)


def elastic(images: Tensor, noise: Noise, strength: float, sigma: float, skew: float) -> Tensor:
    """A random affine map, and then a smooth random warp."""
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


@lru_cache(maxsize=64)
def _box(source: int, target: int) -> np.ndarray:
    """The matrix by which Pillow's box filter resizes a column of `source` pixels."""
    return np.array(Image.fromarray(np.eye(source, dtype=np.float32)).resize((source, target), Image.Resampling.BOX))


def pixelate(images: Tensor, noise: Noise, scale: float) -> Tensor:
    """Shrink the image and enlarge it again."""
    sides = [(side, min(max(int(side * scale), 1), side)) for side in images.shape[2:]]
    rows, columns = (images.new_tensor(_box(*pair)) for pair in sides)
    coarse = as_bytes(rows @ (images @ columns.T))
    down, across = (torch.from_numpy(_box(*pair[::-1]).argmax(1)).to(images.device) for pair in sides)
    return coarse.gather(3, across.expand(*coarse.shape[:3], -1)).index_select(2, down)


def jpeg(images: Tensor, noise: Noise, quality: float) -> Tensor:
    """An RGB image is one picture, and any other is a grey picture for each channel."""
    rgb = images.shape[1] == 3

    def compress(image: np.ndarray) -> np.ndarray:
        pixels = cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if rgb else image
        file = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(quality)])[1]
        return np.asarray(cv2.imdecode(file, cv2.IMREAD_COLOR_RGB if rgb else cv2.IMREAD_GRAYSCALE))

    return each(as_bytes(images if rgb else images.flatten(0, 1)[:, None]), None, compress).reshape(images.shape)
