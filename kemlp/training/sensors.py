"""The LightningModule that trains the sensors, with the paper's biased loss."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from kemlp.model.grabcut import GrabCutViews
from kemlp.model.pipeline import Pipeline
from robustlab.attacks.core.guard import frozen
from robustlab.models.checkpoint import describe
from robustlab.models.model import Model
from robustlab.runtime.errors import UserError, require
from robustlab.runtime.text import number
from robustlab.training.adversary import Adversary, Attacks, specs_of, training_images
from robustlab.training.augment import Augment
from robustlab.training.module import Decay, Optimizer, TrainingModule, model_in
from robustlab.training.settings import Schedule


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
        attack: Any SPEC to train on, or a list that shares each batch, in place of the adversary's L-inf PGD.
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
    attack: str | list[str] | None = None
    limit: int | None = None
    reuse: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        Model.check_name(self.network)
        require(min(self.permissive_bias, self.preventative_bias) > 0 <= self.joint, "a sensor's bias must be positive")
        require(self.iterations >= 1, "sensors.iterations must be at least 1")
        counts = self.limit, self.width, *self.widths.values()
        require(all(n is None or n >= 2 for n in counts), "sensors.limit and width must be 2 or more")
        hardened = number(self.adversary.eps) > 0 or (self.attack is not None and specs_of(self.attack))
        require(
            self.views == "radial" or not hardened, "GrabCut views are made once, so sensors.adversary.eps must be 0"
        )

    def arguments(self) -> dict[str, Any]:
        """For `SensorTraining`, after its pipeline."""
        arguments = {name: getattr(self, name) for name in ("permissive_bias", "preventative_bias", "joint")}
        if attack := self.attack or (number(self.adversary.eps) and self.adversary.spec()):
            arguments |= {"attack": attack, "ramp": self.adversary.ramp}
        return arguments | self.optimisation()

    def architecture(self) -> dict[str, Any]:
        """For `build_pipeline`."""
        names = ("views", "iterations", "network", "width", "widths", "shared", "digit_reader")
        return {name: getattr(self, name) for name in names}


def biased_loss(logits: Tensor, answers: Tensor, positive_share: Tensor) -> Tensor:
    """For each sensor, a * mean(CE over positives) + b * mean(CE over negatives), with a = `positive_share` = 1 - b."""
    losses = F.binary_cross_entropy_with_logits(logits, answers, reduction="none")
    positives, negatives = ((losses * side).sum(0) / side.sum(0).clamp_min(1) for side in (answers, 1 - answers))
    return positive_share * positives + (1 - positive_share) * negatives


def pipeline_in(given: nn.Module | Mapping[str, Any]) -> Pipeline:
    """The pipeline itself, the one inside a module of ours, or a new one from saved hyperparameters."""
    if not isinstance(pipeline := model_in(given), Pipeline):
        raise UserError("expected a KEMLP pipeline; make one with kemlp.build_pipeline")
    return pipeline


class SensorTraining(TrainingModule):
    """Trains a pipeline's sensors in place, with the paper's biased loss. Their labels follow from the rules.

    It logs `loss`, and the whole pipeline's `val/accuracy`, `val/loss`, `test/accuracy` and `test/loss`.

    Args:
        pipeline: From `kemlp.build_pipeline`. It is this module's `.model`.
        attack: Any SPEC to train on, or a list that shares each batch. It is made on the class that the sensors imply.
        ramp: The share of training over which the attack's eps rises from zero; 0.2 by default.
        permissive_bias: How many times more a permissive sensor's negatives weigh than its positives.
        preventative_bias: How many times more a preventative sensor's positives weigh than its negatives.
        joint: The weight of a further loss on the class that the sensors imply together.
        optimizer: As for `robustlab.Classifier`, and so are `rate`, `weight_decay`, `decay`, `drops` and `augment`.

    Example:
        >>> sensors = kemlp.SensorTraining(pipeline, "pgd:eps=8/255,steps=2", joint=4)
        >>> L.Trainer(max_epochs=10).fit(sensors, datamodule=data)
    """

    model: Pipeline
    answers: Tensor
    positive_share: Tensor

    def __init__(
        self,
        pipeline: nn.Module | Mapping[str, Any],
        attack: Attacks | None = None,
        *,
        ramp: float | None = None,
        permissive_bias: float = 20,
        preventative_bias: float = 20,
        joint: float = 0,
        optimizer: Optimizer = "adamw",
        rate: float = 0.006,
        weight_decay: float = 0.05,
        decay: Decay = "cosine",
        drops: Sequence[float] = (),
        augment: Augment | Mapping[str, float] | None = None,
    ) -> None:
        model = pipeline_in(pipeline)
        require(min(permissive_bias, preventative_bias) > 0 <= joint, "a sensor's bias must be positive")
        require(ramp is None or (attack and 0 <= ramp <= 1), "ramp must be from 0 to 1, and needs an attack")
        require(not (attack and model.costly), "GrabCut is too slow to train on attacks through")
        own = {"pipeline": describe(model), "attack": attack and [spec.text for spec in specs_of(attack)], "ramp": ramp}
        weights = {"permissive_bias": permissive_bias, "preventative_bias": preventative_bias, "joint": joint}
        super().__init__(own | weights, optimizer, rate, weight_decay, decay, drops, augment)
        self.model = model
        odds = [
            1 / (sensor.bias or permissive_bias) if sensor.permissive else sensor.bias or preventative_bias
            for sensor in model.rules.sensors
        ]
        self.register_buffer("answers", model.rules.answers(), persistent=False)
        self.register_buffer("positive_share", torch.tensor([odd / (1 + odd) for odd in odds]), persistent=False)

    def setup(self, stage: str) -> None:
        if stage == "fit":
            self.model.requires_grad_(False).sensors.requires_grad_(True).ready_made.requires_grad_(False)
            self.train()

    def networks(self) -> list[nn.Module]:
        return list(self.model.sensors.networks)

    def implied_class(self, logits: Tensor) -> Tensor:
        """The log-probability that the sensors give each class's answers, up to a constant."""
        return logits @ self.answers.T

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        """With GrabCut, `images` may be the four planes of views that were made from them beforehand."""
        sensors = self.model.sensors
        if attack := self.hparams["attack"]:
            with frozen(sensors):
                images = training_images(
                    lambda batch: self.implied_class(sensors(batch)), images, labels, attack, self.strength
                )
        made = sensors.views
        views = made.unpack(images) if isinstance(made, GrabCutViews) and images.shape[1] == 4 else made(images)
        logits, heads = sensors.read(views)
        answers = self.answers[labels]
        losses = biased_loss(logits, answers, self.positive_share)
        if sensors.reader:
            share = sensors.reader.loss(heads, answers[:, sensors.read_digits]) / len(sensors.read_digits)
            losses = losses.index_put((labels.new_tensor(sensors.read_digits),), share.to(losses))
        return losses.sum() + self.hparams["joint"] * F.cross_entropy(self.implied_class(logits), labels)
