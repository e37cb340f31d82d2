"""The rule that ends a trial."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from robustlab.runtime.lightning import pl
from semirobust.training.subnetwork import Subnetwork


class Convergence(pl.Callback):
    """Measures validation accuracy before training and after each epoch, and stops once it reaches `target`.

    The trial ends with its best weights, and the module's `summary` says how it went.
    """

    def __init__(self, measure: Callable[[], float], target: float) -> None:
        self.measure, self.target = measure, target
        self.accuracies: list[float] = []
        self.best: dict[str, Tensor] = {}

    def state_dict(self) -> dict[str, Any]:
        return {"accuracies": self.accuracies, "best": self.best}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.accuracies, self.best = state_dict["accuracies"], state_dict["best"]

    def on_train_start(self, trainer: pl.Trainer, pl_module: Any) -> None:
        if not self.accuracies:
            self._measure(pl_module)
        trainer.should_stop = max(self.accuracies) >= self.target

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: Any) -> None:
        self._measure(pl_module)
        trainer.should_stop = max(self.accuracies) >= self.target

    def on_fit_end(self, trainer: pl.Trainer, pl_module: Any) -> None:
        pl_module.model.network.load_state_dict(self.best, strict=False)
        best = max(self.accuracies)
        pl_module.summary = {"validation": best, "converged": best >= self.target, "epochs": len(self.accuracies) - 1}

    def _measure(self, module: Subnetwork) -> None:
        network: Any = module.model.network
        for buffer in network.buffers():  # each rank has batch statistics of its own until this
            buffer.copy_(module.trainer.strategy.broadcast(buffer.cpu()))
        accuracy = self.measure()
        if accuracy > max(self.accuracies, default=-1):
            weights, cut = network.state_dict().items(), module.cut
            self.best = {key: value.to("cpu", copy=True) for key, value in weights if cut.owns(key)}
        self.accuracies.append(accuracy)
        if module.logger:
            module.logger.log_metrics({"val/robust": accuracy}, module.global_step)
