"""The training objectives, for our modules and for a `training_step` of your own."""

from dataclasses import dataclass
from typing import Literal, get_args

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel

from robustlab.attacks.core.checks import check_input
from robustlab.attacks.core.guard import frozen
from robustlab.attacks.core.losses import divergence, score_of, without
from robustlab.attacks.core.victim import Victim
from robustlab.attacks.norms.pgd import fgsm
from robustlab.data.images import as_float
from robustlab.runtime.errors import require, unknown
from robustlab.training.adversary import Attacks, search_copy, specs_of, training_images
from robustlab.training.perturbation import perturbed_loss

Objective = Literal["plain", "pgd", "trades", "mart", "doa", "fast", "gaussian", "cutout"]
USUAL_ATTACK, TRADES_WEIGHT, FAST_NOISE = "pgd:eps=8/255,steps=10", 6.0, 2.0


def occlusion_spec(size: int = 7) -> str:
    """The attack that the `doa` objective trains on."""
    return f"occlusion:size={size},search=gradient"


OWN_ATTACKS = {"doa": occlusion_spec(), "gaussian": "certify-smoothing:sigma=0.25", "cutout": "certify-patch:size=7"}
"""The objectives that are `pgd` with another default attack."""


def attack_for(objective: Objective, attack: Attacks | None, trades_weight: float | None = None) -> Attacks | None:
    """The attack that `objective` trains on. Arguments that it would ignore are refused."""
    if objective not in get_args(Objective):
        raise unknown("objective", objective, get_args(Objective))
    require(trades_weight is None or objective in ("trades", "mart"), f"the {objective} objective has no trades_weight")
    if objective == "plain":
        require(attack is None, "the plain objective uses no attack; choose pgd or trades to train on one")
        return None
    attack = OWN_ATTACKS.get(objective, USUAL_ATTACK) if attack is None else attack
    balls = [spec.ball and spec.ball[0] for spec in specs_of(attack)]
    require(objective != "fast" or balls == ["linf"], "the fast objective needs one L-inf attack, for its eps")
    return attack


def check_gce(gce: float, objective: Objective) -> None:
    """Refuse an exponent that is out of range, or that the objective would ignore."""
    require(0 <= gce <= 1, "gce must be from 0 to 1")
    require(not gce or objective not in ("trades", "mart"), f"the {objective} objective has no gce")


def single_step(model: nn.Module, images: Tensor, labels: Tensor, eps: float, noise: float) -> Tensor:
    """FGSM from uniform noise of up to `noise` a pixel, not projected back (de Jorge et al., 2022)."""
    start = (images + noise * (2 * torch.rand_like(images) - 1)).clamp(0, 1) if noise else images
    return fgsm(Victim.of(model), start, labels, 0, eps=eps)


def cross_entropy(logits: Tensor, labels: Tensor, smoothing: float, gce: float) -> Tensor:
    """The batch's mean. With `gce` = q, each -log p of a label becomes (1 - p^q) / q (Zhang and Sabuncu, 2018)."""
    if not gce:
        return F.cross_entropy(logits, labels, label_smoothing=smoothing)
    logs = logits.float().log_softmax(1)
    return -(1 - smoothing) * (gce * score_of(logs, labels)).expm1().mean() / gce - smoothing * logs.mean()


def adversarial_loss(
    model: nn.Module,
    images: Tensor,
    labels: Tensor,
    attack: Attacks | None = None,
    objective: Objective = "pgd",
    *,
    smoothing: float = 0.0,
    trades_weight: float | None = None,
    strength: float = 1.0,
    perturbation: float = 0.0,
) -> Tensor:
    """The mean loss of adversarial training on one batch, ready for `backward`.

    Each call draws new noise from torch's generator, and runs the attack's whole budget on every image. The attack sees
    the model in eval mode and leaves no trace on it. It is safe under DDP and mixed precision.

    Args:
        model: Maps NCHW images in [0, 1] to logits. It may be your LightningModule, or a DDP wrapper.
        images: Floats in [0, 1], or uint8.
        labels: One class number for each image.
        attack: Any SPEC, or a list of SPECs that share the batch. By default 10-step PGD at 8/255.
        objective: `pgd` is cross-entropy on the attacked images (Madry et al.), whatever the attack. `trades` is the
            clean loss plus the divergence between clean and attacked outputs (Zhang et al.). `mart` weighs that
            divergence by how unsure the model is on the clean image (Wang et al.). `fast` takes one step from strong
            noise, with the attack's eps (de Jorge et al.). `doa` is `pgd` with an occlusion as its default attack (Wu
            et al.); `gaussian` and `cutout` likewise have the noise of `certify-smoothing` and the masks of
            `certify-patch`. `plain` makes no attack.
        smoothing: Label smoothing.
        trades_weight: The weight of the divergence in TRADES and MART; 6 by default.
        strength: Multiplies the attack's eps, so that you can raise it gradually.
        perturbation: Adversarial weight perturbation (Wu et al.) of this relative size, such as 0.005.

    Example:
        >>> def training_step(self, batch):
        ...     return robustlab.adversarial_loss(self, *batch, attack="pgd:eps=8/255,steps=10", objective="trades")
    """
    check_input(images, labels)
    attack = attack_for(objective, attack, trades_weight)
    return BatchLoss(attack, objective, smoothing, trades_weight, strength, perturbation)(model, images, labels)


@dataclass(frozen=True)
class BatchLoss:
    """`adversarial_loss` without its checks, which would make a GPU wait at every step.

    Attributes:
        noise: For `fast`, the noise that its step starts from, as a multiple of eps.
        gce: As in `cross_entropy`; not for TRADES or MART.
    """

    attack: Attacks | None
    objective: Objective
    smoothing: float
    trades_weight: float | None
    strength: float
    perturbation: float
    noise: float | None = None
    gce: float = 0

    def __call__(self, model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
        images, labels = as_float(images) if images.dtype == torch.uint8 else images, labels.long()
        inner = model.module if isinstance(model, DistributedDataParallel) else model  # DDP expects one pass a step
        attacked, callers = self._attacked(inner, images, labels), [inner, model] if self.perturbation else [model]
        return perturbed_loss(inner, lambda: self._loss(callers.pop(0), images, attacked, labels), self.perturbation)

    def _attacked(self, model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
        if self.attack is None:
            return images
        with frozen(model), torch.enable_grad():
            given = images.detach()
            model = search_copy(model, given, self.attack, 1 if self.objective == "fast" else None)
            if self.objective == "fast":
                eps = specs_of(self.attack)[0].options["eps"] * self.strength
                noise = FAST_NOISE if self.noise is None else self.noise
                attacked = single_step(model, given, labels, eps, noise * eps)
            else:
                clean = model(given).float() if self.objective == "trades" else None
                attacked = training_images(model, given, labels, self.attack, self.strength, clean)
        return attacked.detach().to(images.dtype)

    def _loss(self, model: nn.Module, images: Tensor, attacked: Tensor, labels: Tensor) -> Tensor:
        if self.objective not in ("trades", "mart"):
            return cross_entropy(model(attacked), labels, self.smoothing, self.gce)
        clean, logits = model(torch.cat([images, attacked])).float().chunk(2)
        weight = TRADES_WEIGHT if self.trades_weight is None else self.trades_weight
        apart = weight * divergence(logits, labels, clean)
        if self.objective == "trades":
            return F.cross_entropy(clean, labels, label_smoothing=self.smoothing) + apart.mean()
        rival, unsure = without(logits.softmax(1), labels).amax(1), 1 - score_of(clean.softmax(1), labels)
        boosted = F.cross_entropy(logits, labels, label_smoothing=self.smoothing) - (1.0001 - rival).log().mean()
        return boosted + (apart * unsure).mean()
