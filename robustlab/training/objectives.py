"""The training objectives, for our modules and for a `training_step` of your own."""

from typing import Literal, get_args

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel

from robustlab.attacks.core.checks import check_input
from robustlab.attacks.core.guard import frozen
from robustlab.attacks.core.losses import divergence
from robustlab.attacks.core.victim import Victim
from robustlab.attacks.norms.pgd import fgsm
from robustlab.data.images import as_float
from robustlab.runtime.errors import require, unknown
from robustlab.training.adversary import Attacks, specs_of, training_images

Objective = Literal["plain", "pgd", "trades", "doa", "fast"]
USUAL_ATTACK, TRADES_WEIGHT = "pgd:eps=8/255,steps=10", 6.0


def occlusion_spec(size: int = 7) -> str:
    """The attack that the `doa` objective trains on."""
    return f"occlusion:size={size},search=gradient"


def attack_for(objective: Objective, attack: Attacks | None, trades_weight: float | None = None) -> Attacks | None:
    """The attack that `objective` trains on. Arguments that it would ignore are refused."""
    if objective not in get_args(Objective):
        raise unknown("objective", objective, get_args(Objective))
    require(trades_weight is None or objective == "trades", f"the {objective} objective has no trades_weight")
    if objective == "plain":
        require(attack is None, "the plain objective uses no attack; choose pgd or trades to train on one")
        return None
    attack = (occlusion_spec() if objective == "doa" else USUAL_ATTACK) if attack is None else attack
    balls = [spec.ball and spec.ball[0] for spec in specs_of(attack)]
    require(objective != "fast" or balls == ["linf"], "the fast objective needs one L-inf attack, for its eps")
    return attack


def single_step(model: nn.Module, images: Tensor, labels: Tensor, eps: float, noise: float) -> Tensor:
    """FGSM from uniform noise of up to `noise` a pixel, not projected back (de Jorge et al., 2022)."""
    start = (images + noise * (2 * torch.rand_like(images) - 1)).clamp(0, 1) if noise else images
    return fgsm(Victim.of(model), start, labels, 0, eps=eps)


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
            clean loss plus the divergence between clean and attacked outputs (Zhang et al.). `doa` is `pgd` with an
            occlusion as its default attack (Wu et al.). `fast` takes one step from strong noise, with the attack's eps
            (de Jorge et al.). `plain` makes no attack.
        smoothing: Label smoothing.
        trades_weight: The weight of TRADES's divergence; 6 by default.
        strength: Multiplies the attack's eps, so that you can raise it gradually.

    Example:
        >>> def training_step(self, batch):
        ...     return robustlab.adversarial_loss(self, *batch, attack="pgd:eps=8/255,steps=10", objective="trades")
    """
    check_input(images, labels)
    attack = attack_for(objective, attack, trades_weight)
    return batch_loss(model, images, labels, attack, objective, smoothing, trades_weight, strength)


def batch_loss(
    model: nn.Module,
    images: Tensor,
    labels: Tensor,
    attack: Attacks | None,
    objective: Objective,
    smoothing: float,
    trades_weight: float | None,
    strength: float,
) -> Tensor:
    """`adversarial_loss` without its checks, which would make a GPU wait at every step."""
    images, labels = as_float(images) if images.dtype == torch.uint8 else images, labels.long()
    if attack is None:
        return F.cross_entropy(model(images), labels, label_smoothing=smoothing)
    inner = model.module if isinstance(model, DistributedDataParallel) else model  # the wrapper expects one pass a step
    with frozen(inner), torch.enable_grad():
        given = images.detach()
        if objective == "fast":
            eps = specs_of(attack)[0].options["eps"] * strength
            attacked = single_step(inner, given, labels, eps, noise=2 * eps)
        else:
            clean = inner(given).float() if objective == "trades" else None
            attacked = training_images(inner, given, labels, attack, strength, clean)
    attacked = attacked.detach().to(images.dtype)
    if objective != "trades":
        return F.cross_entropy(model(attacked), labels, label_smoothing=smoothing)
    clean, logits = model(torch.cat([images, attacked])).float().chunk(2)
    weight = TRADES_WEIGHT if trades_weight is None else trades_weight
    return F.cross_entropy(clean, labels, label_smoothing=smoothing) + weight * divergence(logits, labels, clean).mean()
