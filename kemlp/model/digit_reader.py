"""The multi-digit network of Goodfellow et al. (2013), which answers every sensor that looks for a number."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from robustlab.attacks.core.losses import margin

SIDE, PLACES, BLANK = 54, 5, 10


def _spelling(number: str) -> list[int]:
    """What the length head and the five digit heads should say."""
    return [len(number), *map(int, number), *[BLANK] * (PLACES - len(number))]


class DigitReader(nn.Module):
    """`width` scales every layer; 32 gives the published sizes."""

    spellings: Tensor

    def __init__(self, numbers: Sequence[str], channels: int, width: int = 32) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for depth, published in enumerate((48, 64, 128, 160, 192, 192, 192, 192)):
            outputs = published * width // 32
            layers += [nn.Conv2d(channels, outputs, 5, padding=2), nn.BatchNorm2d(outputs), nn.ReLU()]
            layers += [nn.MaxPool2d(2, 2 - depth % 2, padding=1), nn.Dropout(0.2)]
            channels = outputs
        hidden = 96 * width
        layers += [nn.Flatten(), nn.Linear(channels * 7 * 7, hidden), nn.ReLU(), nn.Linear(hidden, hidden), nn.ReLU()]
        self.body = nn.Sequential(*layers)
        self.heads = nn.ModuleList(nn.Linear(hidden, choices) for choices in (PLACES + 2, *[BLANK + 1] * PLACES))
        self.register_buffer("spellings", torch.tensor([*map(_spelling, numbers), _spelling("")]), persistent=False)

    def forward(self, view: Tensor) -> list[Tensor]:
        features = self.body(F.interpolate(view, SIDE, mode="bilinear"))
        return [head(features) for head in self.heads]

    def matches(self, heads: list[Tensor]) -> Tensor:
        """A logit for each number, positive only when every head agrees with it."""
        leads = [
            torch.stack([-margin(head, wanted.expand(len(head))) for head, wanted in zip(heads, spelling, strict=True)])
            for spelling in self.spellings[:-1]
        ]
        return torch.stack(leads, 2).amin(0)

    def loss(self, heads: list[Tensor], answers: Tensor) -> Tensor:
        """`answers` is images x numbers. An image that shows none of them should read as blank."""
        shown = F.pad(answers, (0, 1), value=0.5).argmax(1)
        wanted = self.spellings[shown].T
        return torch.stack([F.cross_entropy(head, labels) for head, labels in zip(heads, wanted, strict=True)]).sum()
