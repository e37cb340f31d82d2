"""The LightningModule that fits the factor graph."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from kemlp.model.graph import MOST_WEIGHT, FactorGraph
from kemlp.model.pipeline import Pipeline
from kemlp.training.sensors import pipeline_in
from robustlab.attacks.core.guard import frozen, isolated
from robustlab.data.split import Split
from robustlab.evaluation.passes import in_batches
from robustlab.models.checkpoint import describe
from robustlab.runtime import registry
from robustlab.runtime.errors import require
from robustlab.runtime.text import number
from robustlab.training.adversary import Adversary, Attacks, search_copy, specs_of, training_images
from robustlab.training.module import Decay, TrainingModule


def _check_least(least: Mapping[str, float]) -> None:
    for view, weight in least.items():
        registry.resolve("views", view)
        require(0 <= weight <= MOST_WEIGHT, f"a rule's least weight must be from 0 to {MOST_WEIGHT}")


@dataclass
class GraphSettings:
    """The factor graph.

    Args:
        hard: Give it 0/1 votes, as the paper does, rather than probabilities.
        beta: The share of the main model's votes that the fit replaces by a random class.
        l2: The penalty on squared weights.
        bias: Fit a bias for each class.
        eps: Also fit on the validation images attacked at this L-inf radius, such as 8/255.
        least: By view, the least weight of its rules. A sensor that these images do not need may be what others do.
        fit: If false, the main model and every rule weigh 1.
        sweep: Further values of beta. Each gets a graph, and a row under the threats that are not adaptive.
    """

    hard: bool = False
    beta: float = 0.8
    l2: float = 1e-4
    bias: bool = False
    eps: float | str = 0
    least: dict[str, float] = field(default_factory=dict)
    fit: bool = True
    sweep: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        require(all(0 <= beta <= 1 for beta in (self.beta, *self.sweep)), "a graph's beta must be between 0 and 1")
        require(self.l2 >= 0, "graph.l2 cannot be negative")
        _check_least(self.least)
        Adversary(self.eps)

    def arguments(self) -> dict[str, Any]:
        """For `GraphTraining`, after its pipeline."""
        attack = Adversary(self.eps).spec() if number(self.eps) else None
        return {"attack": attack, "beta": self.beta, "l2": self.l2, "bias": self.bias, "least": self.least}


def _rates(signals: Tensor, answers: Tensor) -> Tensor:
    """For each sensor, how often it says yes when it should (truth rate) and when it should not (false rate)."""
    return torch.stack([((signals > 0.5) * side).sum(0) / side.sum(0) for side in (answers, 1 - answers)], 1)


class GraphTraining(TrainingModule):
    """Fits a pipeline's factor graph in place, by maximum likelihood: by gradient in a Trainer, or with `fit_exactly`.

    Give it images that the sensors were not trained on, since they are nearly perfect on their own. It logs `loss`,
    `val/accuracy`, `val/loss`, `test/accuracy` and `test/loss`.

    Args:
        pipeline: One whose sensors are trained, or their `SensorTraining`. It is this module's `.model`.
        attack: Also fit on the images under this SPEC, or under a list that shares them.
        beta: The share of the main model's votes that the fit replaces by a random class.
        l2: The penalty on squared weights.
        bias: Fit a bias for each class.
        least: By view, the least weight of its rules.
        rate: Adam's highest learning rate, in a Trainer.
        decay: `cosine` or `constant`, in a Trainer.

    Example:
        >>> graph = kemlp.GraphTraining(pipeline, "pgd:eps=8/255,steps=10")
        >>> L.Trainer(max_epochs=20).fit(graph, data.val_dataloader())  # or graph.fit_exactly(data.val)
    """

    model: Pipeline

    def __init__(
        self,
        pipeline: nn.Module | Mapping[str, Any],
        attack: Attacks | None = None,
        *,
        beta: float = 0.8,
        l2: float = 1e-4,
        bias: bool = False,
        least: Mapping[str, float] | None = None,
        rate: float = 0.2,
        decay: Decay = "cosine",
    ) -> None:
        model = pipeline_in(pipeline)
        require(0 <= beta <= 1 and l2 >= 0, "beta must be between 0 and 1, and l2 cannot be negative")
        _check_least(least := dict(least or {}))
        own = {"pipeline": describe(model), "attack": attack and [spec.text for spec in specs_of(attack)]}
        super().__init__(
            own | {"beta": beta, "l2": l2, "bias": bias, "least": least}, "adamw", rate, 0, decay, (), None
        )
        self.model, sensors = model, model.rules.sensors
        self.least = [least.get(sensors[index].view, 0.0) for index, _ in model.rules.pairs]

    def graphs(self) -> list[tuple[FactorGraph, float]]:
        """The pipeline's own graph and those of its sweep, each with its beta."""
        graphs: list[Any] = [self.model.graph, *self.model.swept]
        return list(zip(graphs, [self.hparams["beta"], *self.model.sweep], strict=True))

    def setup(self, stage: str) -> None:
        if stage == "fit":
            self.model.requires_grad_(False)
            for graph, _ in self.graphs():
                graph.requires_grad_(True).bias.requires_grad_(self.hparams["bias"])
            self.train()

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        both = [images, self._attacked(images, labels)] if self.hparams["attack"] else [images]
        evidence, labels = self._evidence(torch.cat(both)), labels.repeat(len(both))
        losses = [graph.penalised_risk(*evidence, labels, beta, self.hparams["l2"]) for graph, beta in self.graphs()]
        return torch.stack(losses).sum()

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        for graph, _ in self.graphs():
            graph.main_weight.data.clamp_(0, MOST_WEIGHT)
            graph.rule_weights.data.clamp_min_(graph.rule_weights.new_tensor(self.least)).clamp_max_(MOST_WEIGHT)

    def fit_exactly(self, images: Split) -> None:
        """Solve the convex problem on all of `images` by L-BFGS, and record the sensors' rates on them."""
        votes, signals = self.measure_sensors(images)
        labels = images.labels.repeat(len(votes) // len(images))
        for graph, beta in self.graphs():
            graph.fit(votes, signals, labels, beta, self.hparams["l2"], self.hparams["bias"], self.least)

    def measure_sensors(self, images: Split) -> tuple[Tensor, Tensor]:
        """Record each sensor's rates in the pipeline. Returns the votes and signals: clean, and then any attacked."""
        evidence = []
        with isolated(self.model, self.device, 0):
            for attacked in range(2 if self.hparams["attack"] else 1):
                for batch, labels in in_batches("validation signals", images, self.device):
                    evidence.append(self._evidence(self._attacked(batch, labels) if attacked else batch))
        votes, signals = (torch.cat(parts).cpu() for parts in zip(*evidence, strict=True))
        parts, answers = signals.split(len(images)), self.model.rules.answers()[images.labels]
        self.model.rates[:, : 2 * len(parts)] = torch.cat([_rates(part, answers) for part in parts], 1)
        return votes, signals

    def _attacked(self, images: Tensor, labels: Tensor) -> Tensor:
        with frozen(self.model):
            surrogate = search_copy(self.model, images, self.hparams["attack"]).surrogates()[0]
            return training_images(lambda batch: surrogate.scores(batch)[0], images, labels, self.hparams["attack"])

    @torch.no_grad()
    def _evidence(self, images: Tensor) -> tuple[Tensor, Tensor]:
        return self.model.evidence(self.model.main(images), self.model.sensors(images))
