"""Synthetic signs, for the demo and the tests. Results on them are always labelled synthetic."""

import cv2
import numpy as np
import torch

from datamodules.base import ImageData
from datamodules.sign_art import SIDE, artwork
from datamodules.sign_names import KEMLP_IDS, NAMES
from robustlab.data.images import fit_image
from robustlab.data.split import Split
from robustlab.runtime.errors import require

SCENE = 64
CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)


def photograph(name: str, random: np.random.Generator) -> np.ndarray:
    """The sign in a random pose before a random background, in uneven and often poor light, blurred and noisy."""

    def blotches(cells: int, channels: int) -> np.ndarray:
        coarse = random.random((cells, cells, channels), np.float32)
        return cv2.resize(coarse, (SCENE, SCENE), interpolation=cv2.INTER_CUBIC).reshape(SCENE, SCENE, channels)

    corners = 0.5 + (CORNERS - 0.5) * random.uniform(0.82, 1.04) + random.uniform(-0.08, 0.08, (4, 2))
    pose = cv2.getPerspectiveTransform(CORNERS * SIDE, (corners * SCENE).astype(np.float32))
    sign = cv2.warpPerspective(artwork(name), pose, (SCENE, SCENE))
    background = 0.45 * blotches(3, 3) + 0.55 * blotches(int(random.integers(3, 14)), 1)
    scene = sign[..., :3] + background * (1 - sign[..., 3:])
    light = np.exp(random.uniform(-1.5, 0.1)) * random.uniform(0.85, 1.15, 3).astype(np.float32)
    scene = scene * light.astype(np.float32) * (0.65 + 0.6 * blotches(2, 1)) + random.uniform(0, 0.15)
    image = fit_image(cv2.GaussianBlur(scene, (0, 0), random.uniform(0.5, 2)), (3, 32, 32))
    return (255 * (image + random.normal(0, random.uniform(0.003, 0.02), image.shape))).clip(0, 255).astype(np.uint8)


class DrawnSigns(ImageData):
    """KEMLP's 12 classes, drawn rather than photographed.

    Args:
        train_size: Training images.
        val_size: Validation images.
        test_size: Test images.
        batch_size: The total over all devices.

    Example:
        >>> data = datamodules.DrawnSigns(train_size=1200)
    """

    name, synthetic = "drawn-signs", True

    def __init__(
        self, train_size: int = 4800, val_size: int = 480, test_size: int = 360, batch_size: int = 128
    ) -> None:
        super().__init__(batch_size)
        self.sizes = train_size, val_size, test_size
        require(min(self.sizes) >= 1 and max(self.sizes) <= 1_000_000, "each size must be from 1 to 1,000,000")
        self.class_names = [NAMES[number] for number in KEMLP_IDS]

    def read(self) -> None:
        self.train, self.val, self.test = (self._draw(count, seed) for seed, count in enumerate(self.sizes))

    def _draw(self, count: int, seed: int) -> Split:
        random, labels = np.random.default_rng(seed), torch.arange(count) % len(self.class_names)
        return Split(torch.from_numpy(np.stack([photograph(self.class_names[c], random) for c in labels])), labels)
