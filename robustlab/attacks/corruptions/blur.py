"""The four blurs."""

import cv2
import numpy as np
from torch import Tensor
from torch.nn import functional as F

from robustlab.attacks.core.noise import Noise
from robustlab.attacks.corruptions.each import each


def smear(image: np.ndarray, radius: int, sigma: float, degrees: float) -> np.ndarray:
    """ImageMagick's motion blur: half a Gaussian, laid along one direction."""
    distances = np.arange(2 * radius + 1)
    distances = distances[distances <= 5 * sigma]
    weights, reach = np.exp(-(distances**2) / (2 * sigma**2)), distances[-1]
    rows, columns = (np.round(distances * wave(np.radians(degrees))).astype(int) for wave in (np.sin, np.cos))
    kernel = np.zeros((2 * reach + 1, 2 * reach + 1), np.float32)
    np.add.at(kernel, (rows + reach, columns + reach), weights / weights.sum())
    return cv2.filter2D(image, -1, kernel, borderType=cv2.BORDER_REPLICATE)


def magnify(images: Tensor, factor: float) -> Tensor:
    """The middle of each image, enlarged to fill the frame."""
    size = np.array(images.shape[2:])
    kept = np.ceil(size / factor).astype(int)
    (top, left), grown = (size - kept) // 2, np.round(kept * factor).astype(int)
    middle = images[..., top : top + kept[0], left : left + kept[1]]
    top, left = (grown - size) // 2
    enlarged = F.interpolate(middle, grown.tolist(), mode="bilinear", align_corners=True)
    return enlarged[..., top : top + size[0], left : left + size[1]]


def defocus(images: Tensor, noise: Noise, radius: float, softening: float) -> Tensor:
    """Blur with a disc."""
    window = 3 if radius <= 8 else 5
    reach = min(int(radius) + 2, max(int(radius), 8))
    disc = (np.hypot(*np.mgrid[-reach : reach + 1, -reach : reach + 1]) <= radius).astype(np.float32)
    kernel = cv2.GaussianBlur(disc / disc.sum(), (window, window), softening)
    return each(images, None, lambda image: cv2.filter2D(image, -1, kernel))


def glass(images: Tensor, noise: Noise, sigma: float, reach: int, rounds: int) -> Tensor:
    """From the last pixel to the first, each takes the current value of a near one, as in the published sets."""
    channels, height, width = images.shape[1:]
    pixels = np.arange(height * width).reshape(height, width)
    inner = pixels[reach + 1 : height - reach + 1, reach + 1 : width - reach + 1].ravel()

    def change(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
        image = cv2.GaussianBlur(image, (0, 0), sigma, borderType=cv2.BORDER_REPLICATE).reshape(-1, channels)
        for _ in range(rounds):
            source = pixels.ravel().copy()
            source[inner] += np.array([width, 1]) @ random.integers(-reach, reach, (2, len(inner)))
            replaced = source > pixels.ravel()  # its source changed before its turn came, so follow that one's source
            while replaced.any():
                source, replaced = np.where(replaced, source[source], source), replaced & replaced[source]
            image = image[source]
        return cv2.GaussianBlur(image.reshape(height, width, -1), (0, 0), sigma, borderType=cv2.BORDER_REPLICATE)

    return each(images, noise, change)


def motion(images: Tensor, noise: Noise, radius: int, sigma: float) -> Tensor:
    """Blur along a line at a random angle."""
    return each(images, noise, lambda image, random: smear(image, radius, sigma, random.uniform(-45, 45)))


def zoom(images: Tensor, noise: Noise, count: int, growth: float) -> Tensor:
    """The mean of the image at several magnifications."""
    return sum((magnify(images, 1 + growth * index) for index in range(count)), images) / (count + 1)
