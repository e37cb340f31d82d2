"""The LightningModule for a main model, whatever its training objective."""

from dataclasses import dataclass, field
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from robustlab.attacks.core.guard import frozen
from robustlab.attacks.core.losses import divergence
from robustlab.attacks.core.victim import Victim
from robustlab.attacks.norms.pgd import fgsm
from robustlab.attacks.patches.occlusion import occlusion
from robustlab.data.split import Data
from robustlab.models.layers import layers_of
from robustlab.models.model import Model
from robustlab.models.weights import load_start
from robustlab.runtime import registry
from robustlab.runtime.errors import require
from robustlab.training.adversary import Adversary
from robustlab.training.schedule import Schedule, ScheduledModule

GUARD_EVERY, GUARD_GAP, GUARD_STEPS = 20, 0.15, 100
"""Every 20 steps `fast` tries PGD too. If that fools 15 points more of the batch, it trains on PGD for 100 steps."""


@dataclass
class Training(Schedule):
    """A classifier's training.

    Args:
        objective: plain; pgd (Madry et al.); trades (Zhang et al.); doa, on occlusions (Wu et al.); or fast, a single
            noisy step (de Jorge et al.) that falls back on PGD when it begins to collapse.
        smoothing: Label smoothing.
        trades_weight: The weight of the robustness term in TRADES.
        occlusion: The side of DOA's square, in pixels.
    """

    objective: Literal["plain", "pgd", "trades", "doa", "fast"] = "plain"
    adversary: Adversary = field(default_factory=Adversary)
    smoothing: float = 0.0
    trades_weight: float = 6.0
    occlusion: int = 7

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 <= self.smoothing < 1 and self.occlusion >= 1, "smoothing must be below 1, and occlusion at least 1")


@dataclass
class ClassifierSettings(Training):
    """A classifier and its training.

    Args:
        network: compact, gtsrb-cnn, alexnet, vgg16, resnet18, resnet20, resnet50, wide-resnet, lenet, or your own.
        width: Channels in its first layer, if not the architecture's usual number.
        mean: Subtracted inside the model; one value, or one for each channel.
        std: Divided out inside the model.
        contrast: Normalise each image by its own mean and deviation instead.
        start_from: The first weights: a run, a checkpoint, a bare state dict, or `torchvision` for ImageNet's.
        last_layer_only: Train nothing else.
    """

    network: str = "compact"
    width: int | None = None
    mean: list[float] = field(default_factory=lambda: [0.5])
    std: list[float] = field(default_factory=lambda: [1.0])
    contrast: bool = False
    start_from: str | None = None
    last_layer_only: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        registry.resolve("networks", self.network)
        require(self.width is None or self.width >= 2, "width must be at least 2")
        require(self.epochs or self.steps or self.start_from, "epochs must be at least 1, unless start_from is given")

    def build(self, data: Data) -> Model:
        shape = data.train.images.shape[1:]
        model = Model(self.network, data.class_names, shape, self.width, self.mean, self.std, self.contrast)
        if self.start_from:
            load_start(model, self.start_from)
        if self.last_layer_only:
            layers_of(model.requires_grad_(False)).popitem()[1].requires_grad_(True)
        return model


class Classifier(ScheduledModule):
    schedule: Training

    def __init__(self, model: nn.Module, settings: Training) -> None:
        super().__init__(model, settings)
        self.guarded_until = 0

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        plan = self.schedule
        if plan.objective == "plain":
            return F.cross_entropy(self.model(images), labels, label_smoothing=plan.smoothing)
        with frozen(self.model):
            attacked = self._attack(images, labels)
        if plan.objective != "trades":
            return F.cross_entropy(self.model(attacked), labels, label_smoothing=plan.smoothing)
        clean, logits = self.model(torch.cat([images, attacked])).float().chunk(2)
        natural = F.cross_entropy(clean, labels, label_smoothing=plan.smoothing)
        return natural + plan.trades_weight * divergence(logits, labels, clean).mean()

    def _attack(self, images: Tensor, labels: Tensor) -> Tensor:
        plan, victim = self.schedule, Victim.of(self.model, stops=False)
        if plan.objective == "doa":
            return occlusion(victim, images, labels, 0, size=plan.occlusion, search="gradient")
        if plan.objective == "trades":
            return plan.adversary.attack(self.model, images, labels, self.progress, divergence, self.model(images))
        if plan.objective == "pgd" or self.global_step < self.guarded_until:
            return plan.adversary.attack(self.model, images, labels, self.progress)
        eps = plan.adversary.eps_at(self.progress)
        if self.global_step % GUARD_EVERY == GUARD_EVERY - 1:
            attacks = (
                fgsm(victim, images, labels, 0, eps=eps),
                plan.adversary.attack(self.model, images, labels, self.progress),
            )
            single, iterated = ((self.model(attacked).argmax(1) == labels).float().mean() for attacked in attacks)
            if self.trainer.strategy.reduce(single - iterated) > GUARD_GAP:
                self.guarded_until = self.global_step + GUARD_STEPS
        noisy = (images + 2 * eps * (2 * torch.rand_like(images) - 1)).clamp(0, 1)
        return fgsm(victim, noisy, labels, 0, eps=eps)

    def get_extra_state(self) -> int:
        return self.guarded_until

    def set_extra_state(self, state: int) -> None:
        self.guarded_until = state
