"""The LightningModule that trains the sensors, with the paper's biased loss."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from kemlp.model.grabcut import GrabCutViews
from kemlp.model.pipeline import Pipeline
from robustlab.attacks.core.guard import frozen
from robustlab.runtime import registry
from robustlab.runtime.errors import require
from robustlab.runtime.text import number
from robustlab.training.adversary import Adversary
from robustlab.training.schedule import Schedule, ScheduledModule


@dataclass
class SensorSettings(Schedule):
    """The sensors and their training.

    Args:
        views: `radial` for the differentiable views, or `grabcut` for the paper's border and Canny content.
        iterations: Of GrabCut.
        network: A registered architecture.
        width: Channels in its first layer, if not the architecture's usual number.
        widths: The same for single views, such as {colour: 16}.
        shared: One network for each view, rather than one for each sensor.
        digit_reader: Answer the sensors that have a `number` with the paper's multi-digit network.
        permissive_bias: How many times more a permissive sensor's negatives weigh than its positives.
        preventative_bias: How many times more a preventative sensor's positives weigh than its negatives.
        joint: The weight of a further loss on the class that the sensors imply together.
        adversary: The attack to train on; an eps of 0 means none.
        limit: Train on a stratified sample of this many images.
        reuse: Take the sensors of this finished run, untouched, in place of training any; and its plain main
            model too, if that has the same settings and seed.
    """

    views: Literal["radial", "grabcut"] = "radial"
    iterations: int = 5
    network: str = "compact"
    width: int | None = None
    widths: dict[str, int] = field(default_factory=dict)
    shared: bool = True
    digit_reader: bool = False
    permissive_bias: float = 20
    preventative_bias: float = 20
    joint: float = 0
    adversary: Adversary = field(default_factory=lambda: Adversary(eps=0))
    limit: int | None = None
    reuse: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        registry.resolve("networks", self.network)
        require(min(self.permissive_bias, self.preventative_bias) > 0 <= self.joint, "a sensor's bias must be positive")
        require(self.iterations >= 1, "sensors.iterations must be at least 1")
        counts = self.limit, self.width, *self.widths.values()
        require(all(n is None or n >= 2 for n in counts), "sensors.limit and width must be 2 or more")
        hardened = number(self.adversary.eps) > 0
        require(
            self.views == "radial" or not hardened, "GrabCut views are made once, so sensors.adversary.eps must be 0"
        )

    def architecture(self) -> dict[str, Any]:
        names = ("views", "iterations", "network", "width", "widths", "shared", "digit_reader")
        return {name: getattr(self, name) for name in names}


def biased_loss(logits: Tensor, answers: Tensor, positive_share: Tensor) -> Tensor:
    """For each sensor, a * mean(CE over positives) + b * mean(CE over negatives), with a = `positive_share` = 1 - b."""
    losses = F.binary_cross_entropy_with_logits(logits, answers, reduction="none")
    positives, negatives = ((losses * side).sum(0) / side.sum(0).clamp_min(1) for side in (answers, 1 - answers))
    return positive_share * positives + (1 - positive_share) * negatives


class SensorTraining(ScheduledModule):
    """Batches are images, or with GrabCut the views that were made from them beforehand."""

    model: Pipeline
    schedule: SensorSettings
    answers: Tensor
    positive_share: Tensor

    def __init__(self, pipeline: Pipeline, settings: SensorSettings) -> None:
        super().__init__(pipeline, settings)
        pipeline.requires_grad_(False).sensors.requires_grad_(True).ready_made.requires_grad_(False)
        odds = [
            1 / (sensor.bias or settings.permissive_bias)
            if sensor.permissive
            else sensor.bias or settings.preventative_bias
            for sensor in pipeline.rules.sensors
        ]
        self.register_buffer("answers", pipeline.rules.answers(), persistent=False)
        self.register_buffer("positive_share", torch.tensor([odd / (1 + odd) for odd in odds]), persistent=False)
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.model.main.eval()
        return self

    def networks(self) -> list[nn.Module]:
        return list(self.model.sensors.networks)

    def implied_class(self, logits: Tensor) -> Tensor:
        """The log-probability that the sensors give each class's answers, up to a constant."""
        return logits @ self.answers.T

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        plan, sensors = self.schedule, self.model.sensors
        if plan.adversary.eps_at(1):
            with frozen(sensors):
                images = plan.adversary.attack(
                    lambda batch: self.implied_class(sensors(batch)), images, labels, self.progress
                )
        views = sensors.views.unpack(images) if isinstance(sensors.views, GrabCutViews) else sensors.views(images)
        logits, heads = sensors.read(views)
        answers = self.answers[labels]
        losses = biased_loss(logits, answers, self.positive_share)
        if sensors.reader:
            share = sensors.reader.loss(heads, answers[:, sensors.read_digits]) / len(sensors.read_digits)
            losses = losses.index_put((labels.new_tensor(sensors.read_digits),), share.to(losses))
        return losses.sum() + plan.joint * F.cross_entropy(self.implied_class(logits), labels)
