"""A check that frozen layers stay frozen."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from robustlab.runtime.errors import require
from robustlab.runtime.lightning import pl, require_our_package


def _frozen_layers(model: nn.Module) -> Iterable[nn.Module]:
    for module in model.modules():
        weights = list(module.parameters(recurse=False))
        if weights and not any(weight.requires_grad for weight in weights):
            yield module


class FrozenFrontCheck(pl.Callback):
    """Stops training if a frozen layer's weights or running statistics change by a single bit.

    The usual cause is a batch norm that a call to `train()` has woken.

    Args:
        front: Picks the frozen modules out of the LightningModule; by default, those whose weights need no gradient.

    Example:
        >>> L.Trainer(callbacks=[robustlab.FrozenFrontCheck()]).fit(module, datamodule=data)
    """

    def __init__(self, front: Callable[[Any], Iterable[nn.Module]] = _frozen_layers) -> None:
        self.front = front
        self._first: dict[str, Tensor] = {}

    def setup(self, trainer: pl.Trainer, pl_module: pl.LightningModule, stage: str) -> None:
        require_our_package(trainer)

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        front = {part for module in self.front(pl_module) for part in module.modules()}
        owners = {name for name, module in pl_module.named_modules() if module in front}
        tensors = {name: value for name, value in pl_module.state_dict().items() if isinstance(value, Tensor)}
        self._first = {name: value.clone() for name, value in tensors.items() if name.rpartition(".")[0] in owners}
        require(self._first, "FrozenFrontCheck found no frozen layer to watch")

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        now = pl_module.state_dict()
        if changed := [name for name, first in self._first.items() if not torch.equal(first, now[name])]:
            raise RuntimeError(f"the frozen front changed during training: {', '.join(changed[:5])}")
