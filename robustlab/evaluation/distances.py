"""From each image's least perturbation to the figures of a `distance` row."""

import math
from typing import Any

import torch
from scipy.special import bdtr
from torch import Tensor

from robustlab.evaluation.metrics import interval_of

MOST_POINTS = 200


def distance_figures(distances: Tensor, tracks: Tensor | None) -> dict[str, Any]:
    """The median with its 95% interval, and accuracy against eps as `[eps, accuracy, low, high]` at each step.

    An image that is wrong when clean has distance 0. None stands for a distance beyond any that was found.
    """
    ordered, n = distances.double().sort().values, len(distances)
    outside = int((torch.from_numpy(bdtr(range(n), n, 0.5)) <= 0.025).sum())
    bounds = [float(ordered[outside - 1]), float(ordered[n - outside])] if outside else [0.0, math.inf]
    median = float(ordered[(n - 1) // 2] + ordered[n // 2]) / 2
    median_distance, *interval = (value if math.isfinite(value) else None for value in (median, *bounds))
    return {"median_distance": median_distance, "median_interval": interval, "curve": curve_of(distances, tracks)}


def curve_of(distances: Tensor, tracks: Tensor | None) -> list[list[float]]:
    """The share of the images whose distance is above eps, as `[eps, share, low, high]` at each step."""
    distances = distances.double()
    steps = torch.cat([distances.new_zeros(1), distances[distances.isfinite()]]).unique()
    steps = steps[torch.linspace(0, len(steps) - 1, min(len(steps), MOST_POINTS)).round().long()].tolist()
    return [[eps, float((distances > eps).double().mean()), *interval_of(distances > eps, tracks)] for eps in steps]
