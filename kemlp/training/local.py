"""The LightningModule that trains local sensors, and with them their rules' weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from kemlp.model.certified import CertifiedPipeline
from kemlp.training.sensors import SensorTraining, biased_loss
from robustlab.runtime.errors import require
from robustlab.training.augment import Augment
from robustlab.training.module import Decay, Optimizer
from robustlab.training.perturbation import perturbed_loss
from robustlab.training.settings import Schedule


@dataclass
class LocalSettings(Schedule):
    """The local sensors and their training.

    Args:
        patch: The side of the patch to train against, in pixels.
        window: The side of each window that votes; by default 3/16 of the image's.
        stride: The pixels between windows; by default 1/16 of the image's side.
        width: Of the network that reads a window.
        depth: Its hidden layers after the first.
        permissive_bias: How many times more a permissive sensor's negatives weigh than its positives.
        preventative_bias: How many times more a preventative sensor's positives weigh than its negatives.
        joint: The weight of the loss on the class, clean and under the worst patch, beside the biased loss.
        attributes: A CSV file with the sensors' answers for single images, where their class does not settle them.
    """

    patch: int = 7
    window: int | None = None
    stride: int | None = None
    width: int = 128
    depth: int = 2
    permissive_bias: float = 2
    preventative_bias: float = 2
    joint: float = 100
    attributes: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        sizes = self.patch, self.window, self.stride, self.width, self.depth + 1
        require(all(n is None or n >= 1 for n in sizes), "sensors.patch, window, stride and width must be at least 1")
        require(min(self.permissive_bias, self.preventative_bias, self.joint) > 0, "a bias and joint must be positive")

    def arguments(self) -> dict[str, Any]:
        """For `LocalTraining`, after its pipeline."""
        own = {name: getattr(self, name) for name in ("permissive_bias", "preventative_bias", "joint")}
        return own | {"attributes": bool(self.attributes)} | self.optimisation()

    def architecture(self) -> dict[str, Any]:
        """For `build_certified_pipeline`."""
        return {name: getattr(self, name) for name in ("patch", "window", "stride", "width", "depth")}


class LocalTraining(SensorTraining):
    """Trains a certified pipeline's sensors and rule weights in place, on the scores that the worst patch could leave.

    It logs what `SensorTraining` does. The graph needs no further fit, and one on clean images would spoil the proofs.

    Args:
        pipeline: From `kemlp.build_certified_pipeline`. It is this module's `.model`.
        ramp: The share of training over which the patch's harm is brought in.
        joint: The weight of the loss on the class, clean and under the worst patch, beside the biased loss.
        attributes: As for `SensorTraining`, and so are all the other arguments.

    Example:
        >>> sensors = kemlp.LocalTraining(kemlp.build_certified_pipeline(classifier, "signs"))
        >>> L.Trainer(max_epochs=30).fit(sensors, datamodule=data)
    """

    model: CertifiedPipeline

    def __init__(
        self,
        pipeline: nn.Module | Mapping[str, Any],
        *,
        ramp: float = 0.1,
        joint: float = 100,
        attributes: bool = False,
        permissive_bias: float = 2,
        preventative_bias: float = 2,
        optimizer: Optimizer = "muon",
        rate: float = 0.02,
        weight_decay: float = 0.01,
        decay: Decay = "cosine",
        drops: Sequence[float] = (),
        augment: Augment | Mapping[str, float] | None = None,
        perturbation: float = 0.0,
        perturbation_from: float = 0.0,
    ) -> None:
        super().__init__(
            pipeline,
            joint=joint,
            attributes=attributes,
            permissive_bias=permissive_bias,
            preventative_bias=preventative_bias,
            optimizer=optimizer,
            rate=rate,
            weight_decay=weight_decay,
            decay=decay,
            drops=drops,
            augment=augment,
            perturbation=perturbation,
            perturbation_from=perturbation_from,
        )
        require(0 <= ramp <= 1, "ramp must be from 0 to 1")
        kept = {name: value for name, value in self.hparams.items() if name not in ("attack", "view_attacks")}
        self.hparams.clear()
        self.save_hyperparameters(kept | {"ramp": ramp})

    def check_pipeline(self) -> None:
        require(isinstance(self.model, CertifiedPipeline), "make the pipeline with kemlp.build_certified_pipeline")

    def networks(self) -> list[nn.Module]:
        sensors = self.model.sensors
        return [nn.Sequential(sensors.first, *sensors.hidden, sensors.last)]

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        self.model.graph.rule_weights.data.copy_(self._rule_weights())

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        return perturbed_loss(self.model.sensors, lambda: self._worst_case_loss(images, labels), self.perturbation)

    def _rule_weights(self) -> Tensor:
        return self.model.sensors.weights().sum(0)[self.model.graph.sensor]

    def _worst_case_loss(self, images: Tensor, labels: Tensor) -> Tensor:
        pipeline, graph = self.model, self.model.graph
        votes = pipeline.sensors.votes(images)
        with torch.autocast(images.device.type, enabled=False):
            signals, rule_weights = pipeline.sensors.signals(votes, images), self._rule_weights()
            scores = ((signals[:, graph.sensor] - graph.resting) * rule_weights) @ graph.towards
            taken = pipeline.most_taken(
                votes, signals, graph.by_class(rule_weights), labels, pipeline.square(pipeline.patch)
            )
            joint = F.cross_entropy(scores, labels) + F.cross_entropy(scores + self.strength * taken, labels)
            own = biased_loss(signals.logit(1e-6), self.answers_for(labels), self.positive_share)
        return joint + own.sum() / self.hparams["joint"]
