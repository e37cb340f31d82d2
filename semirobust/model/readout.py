"""A linear map from a network's inner features to class scores: the lambda algorithm's back, and gamma's readout."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from robustlab.data.split import Split
from robustlab.evaluation.passes import in_batches
from robustlab.models.layers import layers_of
from robustlab.models.model import Model
from semirobust.model.ridge import ridge
from semirobust.model.taps import tap

Wanted = Callable[[Tensor, Tensor], Tensor]
"""Maps a batch of (images, labels) to the scores that a readout should give."""


class Readout(nn.Module):
    """Reads `layers` of a classifier, each average-pooled to at most its entry in `sides`. It is differentiable."""

    kind = "linear-back"

    def __init__(self, base: dict[str, Any], layers: list[str], sides: list[int], inputs: bool, features: int) -> None:
        super().__init__()
        self.config = {"base": base, "layers": layers, "sides": sides, "inputs": inputs, "features": features}
        self.base, self.layers, self.sides, self.inputs = Model(**base), layers, sides, inputs
        self.class_names, self.shape = self.base.class_names, self.base.shape
        self.linear = nn.Linear(features, len(self.class_names))

    @classmethod
    @torch.no_grad()
    def on(cls, model: Model, layers: list[str], most: int, *, inputs: bool) -> "Readout":
        """With about `most` features at most: maps start at 4x4; the earliest are pooled further, then dropped."""
        maps = tap(model.eval(), model.mean.new_zeros(1, *model.shape), layers, inputs=inputs)
        sides = [4] * len(layers)

        def size() -> int:
            return sum(_pooled(part, side).shape[1] for part, side in zip(maps, sides, strict=True) if side)

        earlier = range(len(layers) - 1)
        for index, side in [*((i, side) for side in (2, 1, 0) for i in earlier), (-1, 2), (-1, 1)]:
            if size() > most:
                sides[index] = side
        kept = [layer for layer, side in zip(layers, sides, strict=True) if side]
        readout = cls(model.config, kept, [side for side in sides if side], inputs, size())
        readout.base.load_state_dict(model.state_dict())
        return readout.to(model.mean.device).eval()

    def features(self, images: Tensor) -> Tensor:
        """The pooled layers side by side, one row for each image."""
        maps = tap(self.base, images, self.layers, inputs=self.inputs)
        return torch.cat([_pooled(part, side) for part, side in zip(maps, self.sides, strict=True)], 1)

    def forward(self, images: Tensor) -> Tensor:
        return self.linear(self.features(images))

    @torch.no_grad()
    def fit(self, train: Split, val: Split, wanted: Wanted) -> None:
        """One ridge solve over all of `train`, with the penalty that does best on `val`."""
        device = self.linear.weight.device

        def pairs(data: Split) -> Any:
            for images, labels in in_batches("linear fit", data, device):
                yield self.features(images).double(), wanted(images, labels).double()

        weight, bias = ridge(pairs(train), list(pairs(val)))
        self.linear.weight.copy_(weight.T)
        self.linear.bias.copy_(bias)


def _pooled(maps: Tensor, side: int) -> Tensor:
    if maps.ndim == 4:
        maps = F.adaptive_avg_pool2d(maps, (min(side, maps.shape[2]), min(side, maps.shape[3])))
    return maps.flatten(1)


def linear_back(robust: Model, depth: int, most: int) -> Readout:
    """Reads what each front layer passes on, which is what the layer after it is given. Linear layers compose, so one
    map to the logits stands for a back of any `depth`."""
    layers = list(layers_of(robust.network))
    return Readout.on(robust, layers[1 : len(layers) - depth + 1] or layers[:1], most, inputs=True)
