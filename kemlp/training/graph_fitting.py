"""The stage that fits the factor graph, on validation images: the sensors are nearly perfect on their own."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from kemlp.model.pipeline import Pipeline
from robustlab.attacks.core.guard import isolated
from robustlab.data.split import Split
from robustlab.evaluation.passes import in_batches
from robustlab.runtime.errors import require
from robustlab.training.adversary import Adversary


@dataclass
class GraphSettings:
    """The factor graph.

    Args:
        hard: Give it 0/1 votes, as the paper does, rather than probabilities.
        beta: The share of the main model's votes that the fit replaces by a random class.
        l2: The penalty on squared weights.
        bias: Fit a bias for each class.
        eps: Also fit on the validation images attacked at this L-inf radius, such as 8/255.
        fit: If false, the main model and every rule weigh 1.
        sweep: Further values of beta. Each gets a graph, and a row under the threats that are not adaptive.
    """

    hard: bool = False
    beta: float = 0.8
    l2: float = 1e-4
    bias: bool = False
    eps: float | str = 0
    fit: bool = True
    sweep: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        require(all(0 <= beta <= 1 for beta in (self.beta, *self.sweep)), "a graph's beta must be between 0 and 1")
        require(self.l2 >= 0, "graph.l2 cannot be negative")
        self.adversary()

    def adversary(self) -> Adversary:
        return Adversary(self.eps)


def _rates(signals: Tensor, answers: Tensor) -> Tensor:
    """For each sensor, how often it says yes when it should (truth rate) and when it should not (false rate)."""
    return torch.stack([((signals > 0.5) * side).sum(0) / side.sum(0) for side in (answers, 1 - answers)], 1)


def fit_graph(pipeline: Pipeline, val: Split, settings: GraphSettings, device: torch.device) -> None:
    adversary, surrogate = settings.adversary(), pipeline.to(device).surrogates()[0]
    votes, signals = [], []
    with isolated(pipeline, device, 0):
        for attacked in range(2 if adversary.eps_at(1) else 1):
            for images, labels in in_batches("validation signals", val, device):
                if attacked:
                    images = adversary.attack(lambda batch: surrogate.scores(batch)[0], images, labels)
                vote, signal = pipeline.evidence(pipeline.main(images), pipeline.sensors(images))
                votes.append(vote.cpu())
                signals.append(signal.cpu())
    parts, answers = torch.cat(signals).split(len(val)), pipeline.cpu().rules.answers()[val.labels]
    pipeline.rates[:, : 2 * len(parts)] = torch.cat([_rates(part, answers) for part in parts], 1)
    labels = val.labels.repeat(len(parts))
    graphs: list[Any] = [pipeline.graph, *pipeline.swept]
    for graph, beta in zip(graphs, [settings.beta, *settings.sweep], strict=True):
        if settings.fit:
            graph.fit(torch.cat(votes), torch.cat(signals), labels, beta, settings.l2, settings.bias)
        else:
            graph.main_weight.data.fill_(1)
