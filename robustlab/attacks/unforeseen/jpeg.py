"""An L-inf attack on JPEG's coefficients (Kang et al., 2019)."""

import io
from functools import cache

import numpy as np
import torch
from PIL import Image
from scipy.fft import idct
from torch import Tensor
from torch.nn import functional as F

from robustlab.attacks.core.ascent import ascend
from robustlab.attacks.core.noise import Noise
from robustlab.attacks.core.spaces import Space, eight_bit
from robustlab.attacks.core.steps import Steps
from robustlab.attacks.core.victim import Victim

TO_YCBCR = torch.tensor([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]])


@cache
def _bases() -> Tensor:
    """For luma and chroma, the 8x8 pixels in [0, 1] that each coefficient adds when it moves by half a quantum."""
    file = io.BytesIO()
    Image.new("RGB", (8, 8)).save(file, "JPEG", quality=50)  # at 50, libjpeg writes the standard's own tables
    tables = np.array(list(Image.open(file).quantization.values()))  # type: ignore[attr-defined]
    waves = idct(np.eye(8), norm="ortho")
    return torch.from_numpy(tables[:, :, None] * np.kron(waves, waves) / 2 / 255).float()


class _Jpeg(Space):
    """The variables move the coefficients: per 16x16 tile, four luma blocks and one of each chroma.

    Nothing is rounded, so the decoded image is the chroma-subsampled one plus a linear function of the variables.
    Images that are not RGB have four luma blocks for each channel.
    """

    def __init__(self, images: Tensor, eps: float) -> None:
        self.eps, self.colour = eps, images.shape[1] == 3
        self.tiles = [-(-extent // 16) for extent in images.shape[2:]]
        self._bases, self._to_rgb = _bases().to(images.device), TO_YCBCR.inverse().to(images.device)
        self.base = images
        if self.colour:
            planes = torch.einsum("pc,nchw->nphw", TO_YCBCR.to(images.device), images)
            self.base = self._rgb(planes[:, :1], F.avg_pool2d(planes[:, 1:], 2, ceil_mode=True))

    def project(self, variables: Tensor) -> Tensor:
        return variables.clamp(-self.eps, self.eps)

    def render(self, variables: Tensor) -> Tensor:
        (rows, columns), (height, width) = self.tiles, self.base.shape[2:]
        luma, chroma = variables.tensor_split([4 if self.colour else variables.shape[1]], 1)
        change = self._planes(luma, 0, 2 * rows, 2 * columns)
        if self.colour:
            change = self._rgb(change, self._planes(chroma, 1, rows, columns))
        return eight_bit(self.base + change[..., :height, :width])

    def _planes(self, coefficients: Tensor, table: int, rows: int, columns: int) -> Tensor:
        blocks = (coefficients @ self._bases[table]).view(len(coefficients), -1, rows, columns, 8, 8)
        return blocks.transpose(3, 4).reshape(len(blocks), -1, 8 * rows, 8 * columns)

    def _rgb(self, luma: Tensor, chroma: Tensor) -> Tensor:
        colour = F.interpolate(torch.einsum("cp,nphw->nchw", self._to_rgb[:, 1:], chroma), scale_factor=2)
        return luma + colour[..., : luma.shape[2], : luma.shape[3]]


def jpeg(victim: Victim, images: Tensor, labels: Tensor, seed: int, *, eps: float, steps: int = 200) -> Tensor:
    """Move each DCT coefficient by up to `eps` half quanta."""
    space = _Jpeg(images, eps)
    blocks = 6 if space.colour else 4 * images.shape[1]
    start = eps * (2 * Noise(images, seed).uniform(blocks, space.tiles[0] * space.tiles[1], 64) - 1)
    return space.render(ascend(victim, space, labels, start, Steps(steps, eps / steps**0.5)).points)
