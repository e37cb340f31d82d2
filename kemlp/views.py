"""Fast differentiable views: a ring and a disc of the image, each with its contrast normalised."""

import torch
from torch import Tensor, nn

from robustlab.networks.contrast import normalise_contrast

BORDER_FROM, CONTENT_TO = 0.45, 0.9
"""Radii, where the image's half side is 1."""


def radius(size: int) -> Tensor:
    axis = torch.linspace(-1, 1, size)
    return torch.hypot(axis[:, None], axis)


class RadialViews(nn.Module):
    border: Tensor
    content: Tensor

    def __init__(self, channels: int, size: int) -> None:
        super().__init__()
        self.channels = {"border": channels, "content": channels}
        self.register_buffer("border", (radius(size) > BORDER_FROM).float(), persistent=False)
        self.register_buffer("content", (radius(size) < CONTENT_TO).float(), persistent=False)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return {"border": normalise_contrast(images, self.border), "content": normalise_contrast(images, self.content)}
