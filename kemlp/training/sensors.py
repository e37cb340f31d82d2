"""The LightningModule that trains the sensors, with the paper's biased loss."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from kemlp.model.grabcut import GrabCutViews
from kemlp.model.pipeline import Pipeline
from kemlp.model.sensors import Sensors
from robustlab.attacks.core.guard import frozen
from robustlab.models.checkpoint import describe
from robustlab.models.model import Model
from robustlab.runtime import registry
from robustlab.runtime.errors import UserError, require
from robustlab.runtime.text import number
from robustlab.training.adversary import Adversary, Attacks, search_copy, specs_of, training_images
from robustlab.training.augment import Augment
from robustlab.training.module import Decay, Optimizer, TrainingModule, model_in
from robustlab.training.perturbation import perturbed_loss
from robustlab.training.settings import Schedule


@dataclass
class SensorSettings(Schedule):
    """The sensors and their training.

    Args:
        views: `radial` for the differentiable views, or `grabcut` for the paper's border and Canny content.
        iterations: Of GrabCut.
        network: A registered architecture, or a pretrained one such as timm:resnet18.a1_in1k.
        width: Channels in its first layer, if not the architecture's usual number.
        widths: The same for single views, such as {colour: 16}.
        shared: One network for each view, rather than one for each sensor.
        digit_reader: Answer the sensors that have a `number` with the paper's multi-digit network.
        permissive_bias: How many times more a permissive sensor's negatives weigh than its positives.
        preventative_bias: How many times more a preventative sensor's positives weigh than its negatives.
        joint: The weight of a further loss on the class that the sensors imply together.
        adversary: The attack to train on; an eps of 0 means none.
        attack: Any SPEC to train on, or a list that shares each batch, in place of the adversary's L-inf PGD.
        view_attacks: By view, the SPEC that its sensors train on instead, such as {detail: "relative-pgd:eps=0.5"}.
        abstain: By view, the contrast below which its sensors begin to abstain, such as {border: 5/255}.
        attributes: A CSV file with the sensors' answers for single images, where their class does not settle them.
        limit: Train on a stratified sample of this many images.
        reuse: Take the sensors of this finished run, untouched, in place of training any; and its plain main
            model too, if that has the same settings and seed.
    """

    keep: Literal["best", "last"] = "last"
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
    view_attacks: dict[str, str] = field(default_factory=dict)
    abstain: dict[str, float | str] = field(default_factory=dict)
    attributes: str | None = None
    limit: int | None = None
    reuse: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        Model.check_name(self.network)
        require(min(self.permissive_bias, self.preventative_bias) > 0 <= self.joint, "a sensor's bias must be positive")
        require(self.iterations >= 1, "sensors.iterations must be at least 1")
        counts = self.limit, self.width, *self.widths.values()
        require(all(n is None or n >= 2 for n in counts), "sensors.limit and width must be 2 or more")
        require(all(0 <= number(least) < 1 for least in self.abstain.values()), "sensors.abstain is in pixel units")
        require(
            self.views == "radial" or not (self.view_attacks or self.abstain),
            "sensors.view_attacks and abstain are not for GrabCut views",
        )
        hardened = number(self.adversary.radius) > 0 or (self.attack is not None and specs_of(self.attack))
        require(
            self.views == "radial" or not hardened, "GrabCut views are made once, so sensors.adversary.eps must be 0"
        )

    def arguments(self) -> dict[str, Any]:
        """For `SensorTraining`, after its pipeline."""
        arguments = {name: getattr(self, name) for name in ("permissive_bias", "preventative_bias", "joint")}
        if attack := self.attack or (number(self.adversary.radius) and self.adversary.spec()):
            arguments |= {"attack": attack, "ramp": self.adversary.ramp}
        arguments |= {"view_attacks": self.view_attacks, "attributes": bool(self.attributes)}
        return arguments | self.optimisation()

    def architecture(self) -> dict[str, Any]:
        """For `build_pipeline`."""
        names = ("views", "iterations", "network", "width", "widths", "shared", "digit_reader", "abstain")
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
        view_attacks: By view, the SPEC that its sensors train on instead. Views with one SPEC are attacked together.
        ramp: The share of training over which the attack's eps rises from zero; 0.2 by default.
        attributes: Batches have a third part, images x sensors, with each one's answer: 1, 0, or NaN for the class's.
        permissive_bias: How many times more a permissive sensor's negatives weigh than its positives.
        preventative_bias: How many times more a preventative sensor's positives weigh than its negatives.
        joint: The weight of a further loss on the class that the sensors imply together.
        optimizer: As for `robustlab.Classifier`, and so are all the arguments after it.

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
        view_attacks: Mapping[str, str] | None = None,
        ramp: float | None = None,
        attributes: bool = False,
        permissive_bias: float = 20,
        preventative_bias: float = 20,
        joint: float = 0,
        optimizer: Optimizer = "adamw",
        rate: float = 0.006,
        weight_decay: float = 0.05,
        decay: Decay = "cosine",
        drops: Sequence[float] = (),
        augment: Augment | Mapping[str, float] | None = None,
        perturbation: float = 0.0,
        perturbation_from: float = 0.0,
    ) -> None:
        model = pipeline_in(pipeline)
        require(min(permissive_bias, preventative_bias) > 0 <= joint, "a sensor's bias must be positive")
        attacked = attack or view_attacks
        require(ramp is None or (attacked and 0 <= ramp <= 1), "ramp must be from 0 to 1, and needs an attack")
        require(not (attacked and model.costly), "GrabCut is too slow to train on attacks through")
        own: dict[str, Any] = {
            "pipeline": describe(model),
            "attack": attack and [spec.text for spec in specs_of(attack)],
            "ramp": ramp,
        }
        weights = {"permissive_bias": permissive_bias, "preventative_bias": preventative_bias, "joint": joint}
        own |= {"view_attacks": dict(view_attacks or {}), "attributes": attributes}
        own |= {"perturbation": perturbation, "perturbation_from": perturbation_from}
        super().__init__(own | weights, optimizer, rate, weight_decay, decay, drops, augment)
        self.model = model
        self.check_pipeline()
        self._attributes: Tensor | None = None
        self._groups: dict[tuple[str, ...], list[str]] = {}
        """The views that are attacked together, by the SPECs that they train on."""
        for name in view_attacks or {}:
            registry.resolve("views", name)
        for view in dict.fromkeys(sensor.view for sensor in model.rules.sensors):
            specs = (view_attacks or {}).get(view, attack)
            self._groups.setdefault(tuple(spec.text for spec in specs_of(specs)) if specs else (), []).append(view)
        odds = [
            1 / (sensor.bias or permissive_bias) if sensor.permissive else sensor.bias or preventative_bias
            for sensor in model.rules.sensors
        ]
        self.register_buffer("answers", model.rules.answers(), persistent=False)
        self.register_buffer("positive_share", torch.tensor([odd / (1 + odd) for odd in odds]), persistent=False)

    def check_pipeline(self) -> None:
        """Refuse a pipeline whose sensors another module trains."""
        require(isinstance(self.model.sensors, Sensors), "train a certified pipeline with kemlp.LocalTraining")

    def setup(self, stage: str) -> None:
        if stage == "fit":
            self.model.requires_grad_(False).sensors.requires_grad_(True).ready_made.requires_grad_(False)
            self.train()

    def networks(self) -> list[nn.Module]:
        return list(self.model.sensors.networks)

    def implied_class(self, logits: Tensor) -> Tensor:
        """The log-probability that the sensors give each class's answers, up to a constant."""
        return logits @ self.answers.T

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        if self.hparams["attributes"]:
            fits = len(batch) > 2 and batch[2].shape == (len(batch[1]), self.answers.shape[1])
            require(fits, "with attributes=True, a batch is (images, labels, answers), with a column for each sensor")
            self._attributes = batch[2].float()
        return super().training_step(batch, batch_idx)

    def answers_for(self, labels: Tensor) -> Tensor:
        """What each sensor should say about each image of this batch."""
        given, answers = self._attributes, self.answers[labels]
        return answers if given is None else answers.where(given.isnan(), given)

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        """With GrabCut, `images` may be the four planes of views that were made from them beforehand."""
        sensors, batches, attacks = self.model.sensors, [], [spec for specs in self._groups for spec in specs]
        with frozen(sensors):
            searched = search_copy(sensors, images, attacks) if attacks else sensors
            given = [
                training_images(partial(self._implied, searched, names), images, labels, specs, self.strength)
                if specs
                else images
                for specs, names in self._groups.items()
            ]
        for attacked, names in zip(given, self._groups.values(), strict=True):
            if isinstance(made := sensors.views, GrabCutViews):
                views = made.unpack(attacked) if attacked.shape[1] == 4 else made(attacked)
            else:
                views = made(attacked, names)
            batches.append(views)

        def total() -> Tensor:
            return torch.stack([self._loss(views, labels) for views in batches]).sum()

        return perturbed_loss(sensors, total, self.perturbation)

    def _implied(self, sensors: Sensors, names: list[str], images: Tensor) -> Tensor:
        return self.implied_class(sensors.of_views(images, names))

    def _loss(self, views: dict[str, Tensor], labels: Tensor) -> Tensor:
        """Of the sensors that see those views."""
        sensors, answers = self.model.sensors, self.answers_for(labels)
        logits, heads = sensors.read(views)
        losses = biased_loss(logits, answers, self.positive_share)
        if heads and sensors.reader:
            share = sensors.reader.loss(heads, answers[:, sensors.read_digits]) / len(sensors.read_digits)
            losses = losses.index_put((labels.new_tensor(sensors.read_digits),), share.to(losses))
        if len(self._groups) > 1:
            losses = losses[[number for number, view in enumerate(sensors.view_of) if view in views]]
        return losses.sum() + self.hparams["joint"] * F.cross_entropy(self.implied_class(logits), labels)
