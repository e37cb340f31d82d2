"""Other libraries' attacks, each as a function of (model, images, labels)."""

import logging
from collections.abc import Callable
from typing import Any

import torch
import torchattacks
from pyautoattack import AutoAttack
from torch import Tensor, nn

from robustlab.attacks.core.checks import is_right
from robustlab.attacks.core.guard import isolated

Peer = Callable[[nn.Module, Tensor, Tensor], Tensor]


def _batched(attack: Callable[[Tensor, Tensor], Tensor], images: Tensor, labels: Tensor) -> Tensor:
    size = 1000 if images.is_cuda else 250
    return torch.cat([attack(*batch) for batch in zip(images.split(size), labels.split(size), strict=True)])


def of_torchattacks(name: str, **options: Any) -> Peer:
    return lambda model, images, labels: _batched(getattr(torchattacks, name)(model, **options), images, labels)


def of_foolbox(name: str, eps: float, **options: Any) -> Peer:
    def run(model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
        import foolbox

        attack, wrapped = getattr(foolbox.attacks, name)(**options), foolbox.PyTorchModel(model, (0, 1), images.device)
        return _batched(lambda *batch: attack(wrapped, *batch, epsilons=eps)[1], images, labels)

    return run


def of_pyautoattack(eps: float, norm: str = "linf") -> Peer:
    def run(model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
        logging.getLogger("auto-attack").setLevel(logging.ERROR)
        suite = AutoAttack(model, eps=eps, norm=norm.capitalize(), device=images.device, seed=0)
        return suite.run_standard_evaluation(images, labels, batch_size=1000 if images.is_cuda else 250)[0]

    return run


def survivors(peer: Peer, model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    with isolated(model, images.device, 0):  # frozen weights and full fp32, as ours have
        attacked = peer(model, images, labels)
        with torch.no_grad():
            return is_right(model(attacked), labels) & is_right(model(images), labels)
