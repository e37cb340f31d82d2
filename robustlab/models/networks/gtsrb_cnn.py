"""GTSRB-CNN (Eykholt et al., 2018), a classifier of road signs."""

import torch
from torch import Tensor, nn


class GtsrbCnn(nn.Module):
    """Three pooled stages whose outputs are all joined before the linear layers."""

    def __init__(self, classes: int, channels: int = 3, size: int = 32, width: int = 32) -> None:
        super().__init__()
        self.colour = nn.Conv2d(channels, 3, 1)
        shapes = (3, width, 5), (width, 2 * width, 3), (2 * width, 4 * width, 3)
        self.stages = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2),
                nn.ReLU(),
                nn.Conv2d(outputs, outputs, kernel, padding=kernel // 2),
                nn.ReLU(),
                nn.MaxPool2d(2),
                nn.Dropout(0.5),
            )
            for inputs, outputs, kernel in shapes
        )
        joined = sum(outputs * (size >> depth) ** 2 for depth, (_, outputs, _) in enumerate(shapes, 1))
        hidden = 32 * width
        self.head = nn.Sequential(
            *(nn.Linear(joined, hidden), nn.ReLU(), nn.Dropout(0.5)),
            *(nn.Linear(hidden, hidden), nn.ReLU(), nn.Dropout(0.5)),
            nn.Linear(hidden, classes),
        )

    def forward(self, images: Tensor) -> Tensor:
        maps, pooled = self.colour(images), []
        for stage in self.stages:
            maps = stage(maps)
            pooled.append(maps.flatten(1))
        return self.head(torch.cat(pooled, 1))
