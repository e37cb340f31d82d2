"""The factor graph: class scores from the main model's vote and the sensors' signals, and the fit of its weights."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from kemlp.model.rules import Rules

MOST_WEIGHT = 50


class FactorGraph(nn.Module):
    """score(c) = bias[c] + w_main * vote[c] + sum(w * s over c's permissive rules) - sum(w * (1 - s) over its
    preventative ones). With one-hot votes and 0/1 signals this is the paper's model; with probabilities it is
    differentiable. Until it is fitted, each rule weighs 1 and the main model nothing.
    """

    sensor: Tensor
    resting: Tensor
    towards: Tensor

    def __init__(self, rules: Rules) -> None:
        super().__init__()
        sensor, label = torch.tensor(rules.pairs).T
        classes, self.sensors = len(rules.class_names), len(rules.sensors)
        self.register_buffer("sensor", sensor.clone(), persistent=False)
        self.register_buffer("resting", (~rules.permissive())[sensor].float(), persistent=False)
        self.register_buffer("towards", F.one_hot(label, classes).float(), persistent=False)
        self.main_weight = nn.Parameter(torch.zeros(1))
        self.rule_weights = nn.Parameter(torch.ones(len(sensor)))
        self.bias = nn.Parameter(torch.zeros(classes))

    def by_class(self, rule_weights: Tensor | None = None) -> Tensor:
        """Sensors x classes: what each signal adds to each class's score, under the graph's rule weights or those."""
        weights = (self.rule_weights if rule_weights is None else rule_weights)[:, None] * self.towards
        return weights.new_zeros(self.sensors, weights.shape[1]).index_add(0, self.sensor, weights)

    def contributions(self, signals: Tensor) -> Tensor:
        """What each rule adds to its class's score."""
        return (signals[:, self.sensor] - self.resting) * self.rule_weights

    def forward(self, votes: Tensor | None, signals: Tensor) -> Tensor:
        """`votes` is images x classes, with a row of zeros for no vote; None leaves the main model out."""
        scores = self.contributions(signals) @ self.towards + self.bias
        return scores if votes is None else scores + self.main_weight * votes

    def flips(self, scores: Tensor, signals: Tensor) -> Tensor:
        """For each image, the fewest sensors that can bring another class level with the answer, or -1 if all cannot.

        A flipped sensor may give 0 or 1, whichever hurts more. The main model's vote stays as it is.
        """
        weights = self.by_class()
        best, answer = scores.max(1, keepdim=True)
        backing = weights.T[answer] - weights.T  # image x rival x sensor
        harm = torch.maximum(backing * signals[:, None], backing * (signals[:, None] - 1))
        reach = F.pad(harm.sort(2, descending=True).values.cumsum(2), (1, 0))
        needed = (reach < (best - scores)[..., None] - 1e-6).sum(2).scatter(1, answer, reach.shape[2]).amin(1)
        return needed.where(needed < reach.shape[2], -1)

    def risk(self, votes: Tensor, signals: Tensor, labels: Tensor, beta: float) -> Tensor:
        """Mean negative log-likelihood when a share `beta` of the votes go to a random class, taken exactly."""
        knowledge = self(None, signals)
        honest = F.cross_entropy(knowledge + self.main_weight * votes, labels)
        # A vote for class c multiplies that class's term of the partition function by exp(w_main).
        shift = (1 + knowledge.softmax(1) * self.main_weight.expm1()).log().mean()
        random = F.cross_entropy(knowledge, labels) + shift - self.main_weight[0] / votes.shape[1]
        return (1 - beta) * honest + beta * random

    def penalised_risk(self, votes: Tensor, signals: Tensor, labels: Tensor, beta: float, l2: float) -> Tensor:
        """What a fit minimises."""
        return self.risk(votes, signals, labels, beta) + l2 * torch.cat(list(self.parameters())).square().sum()

    def fit(
        self,
        votes: Tensor,
        signals: Tensor,
        labels: Tensor,
        beta: float,
        l2: float,
        bias: bool,
        least: Sequence[float] = (),
    ) -> None:
        """Solve the convex problem by L-BFGS. The main model's weight stays non-negative, and each rule's `least`."""
        from scipy.optimize import minimize  # slow to import, and only training needs it

        device = self.bias.device
        self.to("cpu", torch.float64).requires_grad_(True)
        votes, signals, labels = votes.detach().cpu().double(), signals.detach().cpu().double(), labels.cpu()
        weights: list[Tensor] = [self.main_weight, self.rule_weights, *([self.bias] if bias else [])]

        def objective(vector: np.ndarray) -> tuple[float, np.ndarray]:
            nn.utils.vector_to_parameters(torch.tensor(vector), weights)
            with torch.enable_grad():
                loss = self.penalised_risk(votes, signals, labels, beta, l2)
            return loss.item(), torch.cat(torch.autograd.grad(loss, weights)).numpy()

        bounds = [(0.0, MOST_WEIGHT), *((low, MOST_WEIGHT) for low in least or [0] * len(self.rule_weights))]
        bounds += [(-MOST_WEIGHT, MOST_WEIGHT)] * (len(self.bias) * bias)
        objective(minimize(objective, np.ones(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds).x)
        self.to(device, torch.float32)
