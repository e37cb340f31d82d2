"""The paper's views: the border that GrabCut finds, and the Canny edges inside it."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from kemlp.model.views import radius
from robustlab.data.images import as_bytes, as_float, resize
from robustlab.runtime.files import cached
from robustlab.runtime.progress import bar

SIDE, OUTER, INNER = 128, 138, 90
"""GrabCut works at 128 pixels. The border lies between its mask scaled to 138 and to 90."""
EMPTY = 10
"""A view whose pixels sum to less than this makes its sensors abstain."""


def _foreground(image: np.ndarray, iterations: int) -> np.ndarray:
    mask = np.zeros((SIDE, SIDE), np.uint8)
    if np.ptp(image, axis=(0, 1)).max() == 0:  # GrabCut takes seconds over a flat image, and finds nothing
        return mask
    hue, *others = cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2HSV))
    even = cv2.cvtColor(cv2.merge([hue, *map(cv2.equalizeHist, others)]), cv2.COLOR_HSV2BGR)
    cv2.setRNGSeed(1)  # this thread's generator, which seeds GrabCut's k-means
    colours = np.zeros((1, 65)), np.zeros((1, 65))
    frame = (1, 1, SIDE - 2, SIDE - 2)
    cv2.grabCut(cv2.GaussianBlur(even, (7, 7), 0), mask, frame, *colours, iterations, cv2.GC_INIT_WITH_RECT)
    return mask & 1  # sure and probable foreground are the odd values


@lru_cache(maxsize=16384)
def _segment(pixels: bytes, size: int, iterations: int) -> np.ndarray:
    """Six uint8 planes: the border's RGB, the content's edges, and the two masks that they were cut with."""
    image = cv2.resize(np.frombuffer(pixels, np.uint8).reshape(size, size, 3), (SIDE, SIDE))
    mask, margin = _foreground(image, iterations), (OUTER - SIDE) // 2
    inside = np.pad(cv2.resize(mask, (INNER, INNER)), (SIDE - INNER) // 2)
    ring = cv2.resize(mask, (OUTER, OUTER))[margin:-margin, margin:-margin] * (1 - inside)
    edges = cv2.Canny(cv2.equalizeHist(cv2.GaussianBlur(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), (7, 7), 0)), 20, 50)
    planes = [*(image * ring[..., None]).transpose(2, 0, 1), edges * inside, 255 * ring, 255 * inside]
    return np.stack([resize(np.ascontiguousarray(plane), size, size) for plane in planes])


class GrabCutViews(nn.Module):
    """The values are OpenCV's. Gradients pass through a smooth imitation of them, with the masks held fixed."""

    usual: Tensor

    def __init__(self, size: int, iterations: int) -> None:
        super().__init__()
        self.size, self.iterations, self.shapes = size, iterations, {"border": (3, size), "content": (1, size)}
        inside = radius(size) < INNER / SIDE
        ring = (radius(size) < OUTER / SIDE) & ~inside
        self.register_buffer("usual", torch.stack([ring, inside]).float()[None], persistent=False)

    def planes(self, images: Tensor) -> Tensor:
        """GrabCut's results for a batch, as uint8 planes."""
        arrays = as_bytes(images).permute(0, 2, 3, 1).cpu().numpy()
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            done = pool.map(lambda image: _segment(image.tobytes(), self.size, self.iterations), arrays)
            return torch.from_numpy(np.stack(list(bar("GrabCut", len(arrays), done)))).to(images.device)

    def stored(self, images: Tensor) -> Tensor:
        """Both views of a whole training set as four uint8 planes, through the cache on disk."""
        key = hashlib.sha256(images.cpu().contiguous().numpy().data)
        key.update(f"{self.size} {self.iterations} {cv2.__version__}".encode())
        path = cached(
            f"grabcut-{key.hexdigest()[:32]}.npy", lambda file: np.save(file, self.planes(images.cpu())[:, :4])
        )
        return torch.from_numpy(np.load(path))

    def unpack(self, planes: Tensor) -> dict[str, Tensor]:
        """Stored planes as the views, by name."""
        return {"border": planes[:, :3], "content": planes[:, 3:4]}

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        planes = as_float(self.planes(images))
        if images.requires_grad:
            smooth = self._imitate(images, planes[:, 4:])
            planes = planes[:, :4] + (smooth - smooth.detach())
        return self.unpack(planes)

    def stand_in(self, images: Tensor) -> dict[str, Tensor]:
        """The imitation alone, with a round sign's masks. It calls no GrabCut."""
        return self.unpack(self._imitate(images, self.usual))

    def _imitate(self, images: Tensor, masks: Tensor) -> Tensor:
        """Edges are slopes that are steep for the image and steeper than their surroundings, as Canny's are."""
        from torchvision.transforms.functional import gaussian_blur, rgb_to_grayscale  # slow, and predict needs none

        grey = rgb_to_grayscale(images)
        grey = F.pad(grey / (grey.var((2, 3), keepdim=True) + 1e-4).sqrt(), (1, 1, 1, 1), mode="replicate")
        across, down = grey[..., 1:-1, 2:] - grey[..., 1:-1, :-2], grey[..., 2:, 1:-1] - grey[..., :-2, 1:-1]
        slope = (across**2 + down**2 + 1e-4).sqrt()
        ridge = slope / (gaussian_blur(slope, [3, 3], [1, 1]) + 0.05) - 1
        edges = 0.35 * torch.sigmoid(6 * (slope - 0.4)) * torch.sigmoid(8 * ridge)
        return torch.cat([images * masks[:, :1], edges * masks[:, 1:]], 1)
