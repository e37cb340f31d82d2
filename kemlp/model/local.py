"""Local sensors: each signal is a weighted mean of bounded votes, and each vote comes from one small window."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from kemlp.model.ready_made import ReadyMade
from kemlp.model.rules import Rules
from kemlp.model.views import Views
from robustlab.runtime.errors import require

FLOOR = 0.015
"""Added to a window's deviation, so that the noise in a flat one is not blown up."""
FIRST_WEIGHT = -2.0
"""The logarithm of each window's weight before training."""


class LocalSensors(nn.Module):
    """Images to one logit for each sensor. Nothing that a window votes on is computed from outside that window.

    A view only says where its sensors may look: at the windows whose middle it depends on. A ready-made sensor sees its
    whole view as usual, so a proof must assume that any patch can turn it.
    """

    allowed: Tensor
    is_local: Tensor

    def __init__(self, rules: Rules, shape: Sequence[int], window: int, stride: int, width: int, depth: int) -> None:
        super().__init__()
        channels, size = shape[:2]
        require(1 <= stride <= window <= size, f"local sensors need 1 <= stride <= window <= {size}")
        self.window, self.stride, self.side = window, stride, (size - window) // stride + 1
        self.views = Views(dict.fromkeys(sensor.view for sensor in rules.sensors), channels, size)
        self.first, self.last = nn.Linear(channels * window**2 + 4, width), nn.Linear(width, len(rules.sensors))
        self.hidden = nn.ModuleList(nn.Linear(width, width) for _ in range(depth))
        self.places = nn.Parameter(torch.zeros(self.side**2, width))
        self.half_log_weights = nn.Parameter(torch.full((self.side**2, len(rules.sensors)), FIRST_WEIGHT / 2))
        """Halved, so that they move twice as fast as the network's weights."""
        middles = torch.arange(self.side, device="cpu") * stride + window // 2
        seen = {name: self.views.support(name, channels, size)[middles][:, middles] for name in self.views.shapes}
        for name, support in seen.items():
            require(support.any(), f"no window has its middle in the view {name!r}; use a smaller stride")
        allowed = torch.stack([seen[sensor.view].flatten() for sensor in rules.sensors], 1)
        self.register_buffer("allowed", allowed, persistent=False)
        self.given = [(index, sensor) for index, sensor in enumerate(rules.sensors) if sensor.model]
        self.ready_made = nn.ModuleList(ReadyMade(str(s.model), *self.views.shapes[s.view]) for _, s in self.given)
        self.register_buffer("is_local", torch.tensor([not sensor.model for sensor in rules.sensors]), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return self.signals(self.votes(images), images).logit(1e-6)

    def weights(self) -> Tensor:
        """Windows x sensors. Over a sensor's windows they add up to the weight that training gives its rules."""
        return (2 * self.half_log_weights).exp() * self.allowed

    def shares(self) -> Tensor:
        """Windows x sensors: each window's share of the sensor's signal; 0 for a ready-made sensor."""
        return (weights := self.weights()) / weights.sum(0) * self.is_local

    def votes(self, images: Tensor) -> Tensor:
        """Images x windows x sensors, each between 0 and 1."""
        return self.vote_logits(images).sigmoid()

    def vote_logits(self, images: Tensor) -> Tensor:
        """The votes before they are bounded."""
        pixels = images.permute(0, 2, 3, 1).contiguous().unfold(1, self.window, self.stride)
        windows = pixels.unfold(2, self.window, self.stride).permute(0, 1, 2, 4, 5, 3).flatten(3).flatten(1, 2)
        centred = windows - (mean := windows.mean(2, keepdim=True))
        deviation = (centred.square().mean(2, keepdim=True) + FLOOR**2).sqrt()
        light = mean.clamp_min(0)  # smoothing's noise can take it below 0
        levels = 4 * mean - 2, deviation.log() + 3, (light + 0.02).log() + 1, deviation / (light + 0.05)
        features = self.first(torch.cat([centred / deviation, *levels], 2))
        features = F.silu(features + self.places.to(features))
        for layer in self.hidden:
            features = features + F.silu(layer(features))
        return self.last(features).to(images.dtype)

    def signals(self, votes: Tensor, images: Tensor) -> Tensor:
        """Images x sensors, each between 0 and 1."""
        signals = (votes * self.shares()).sum(1)
        views = self.views(images, [sensor.view for _, sensor in self.given]) if self.given else {}
        for (index, sensor), part in zip(self.given, self.ready_made, strict=True):
            signals[:, index] = part(views[sensor.view])[:, 0].sigmoid()
        return signals
