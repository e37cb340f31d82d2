"""A sensor that the user brings, already trained."""

from typing import Self

import torch
from torch import Tensor, nn

from kemlp.model.views import probe
from robustlab.runtime import registry
from robustlab.runtime.errors import require


class ReadyMade(nn.Module):
    """The module that is registered as `name` makes one logit an image. It is never trained, and is saved whole."""

    def __init__(self, name: str, channels: int, size: int) -> None:
        super().__init__()
        with torch.device("cpu"):
            self.module = registry.resolve("sensors", name)()
            require(isinstance(self.module, nn.Module), f"sensor {name!r} must be a class or function giving a Module")
            logits = probe(f"sensor {name!r}", self.module.eval(), torch.rand(2, channels, size, size))
        require(logits.numel() == 2, f"sensor {name!r} must return one logit for each image")
        self.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def forward(self, view: Tensor) -> Tensor:
        return self.module(view).reshape(-1, 1)
