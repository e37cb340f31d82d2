"""The one place where torchattacks is used."""

import inspect
from typing import Any

import torch
from torch import Tensor, nn

from robustlab.attacks.core.victim import Victim
from robustlab.runtime.errors import UserError, require, unknown
from robustlab.runtime.extras import import_extra


class _AsModule(nn.Module):
    """Shows torchattacks a victim's scores, and nothing of the model for it to change."""

    def __init__(self, victim: Victim, device: torch.device) -> None:
        super().__init__()
        self.victim = victim
        self.anchor = nn.Parameter(torch.zeros(1, device=device), requires_grad=False)  # it reads the device from here

    def forward(self, images: Tensor) -> Tensor:
        if images.requires_grad:
            images = images.view_as(images)
            images.register_hook(self._count)
        scores = torch.stack([self.victim.scores(images)[0] for _ in range(self.victim.draws)]).mean(0)
        self.victim.ledger.forward += len(images) * self.victim.draws
        if images.requires_grad and not scores.requires_grad:
            scores = scores + 0 * images.sum()
        # Its C&W takes 0 as the floor of the wrong logits, so on negative scores its margin would vanish.
        return scores - scores.detach().amin(1, keepdim=True)

    def _count(self, gradient: Tensor) -> Tensor:
        self.victim.ledger.backward += len(gradient) * self.victim.draws
        return gradient.contiguous()


def _attack_class(name: str) -> Any:
    torchattacks = import_extra("torchattacks", "torchattacks")
    classes = {key.lower(): getattr(torchattacks, key) for key in torchattacks.__all__}
    require(name.lower() != "autoattack", "torchattacks' AutoAttack runs only 10 steps; use 'autoattack'")
    require(name.lower() not in ("multiattack", "lgv"), f"torchattacks.{name} needs objects that a SPEC cannot give")
    if name.lower() not in classes:
        raise unknown("torchattacks attack", name, torchattacks.__all__)
    return classes[name.lower()]


def defaults(name: str) -> dict[str, Any]:
    """The attack's options, with their default values."""
    parameters = inspect.signature(_attack_class(name)).parameters
    return {key: parameter.default for key, parameter in parameters.items() if key != "model"}


def torchattack(victim: Victim, images: Tensor, labels: Tensor, seed: int, *, name: str, **options: Any) -> Tensor:
    """Run torchattacks' class `name`, with `options` as its arguments."""
    known, module = defaults(name), _AsModule(victim, images.device)
    images = images.contiguous()
    if "seed" in known:
        options.setdefault("seed", seed)
    if "n_classes" in known:
        with torch.no_grad():
            options.setdefault("n_classes", min(module(images[:1]).shape[1], 10))
    torch.manual_seed(seed)
    try:
        return _attack_class(name)(module, **options)(images, labels).detach().clamp(0, 1)
    except (IndexError, TypeError, ValueError, RuntimeError) as error:
        raise UserError(f"torchattacks.{name} failed on this model: {str(error).splitlines()[0]}") from error
