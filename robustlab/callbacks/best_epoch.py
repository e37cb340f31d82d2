"""Ending a stage with the weights of its best epoch."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from robustlab.callbacks.averaging import averaged
from robustlab.runtime.lightning import pl


class BestEpoch(pl.Callback):
    """Measures the module's `model` after each epoch, and leaves it with its best weights; the latest, in a tie.

    Args:
        measure: Gives robust accuracy on validation images, the same on every rank.
        start: The share of training before which no epoch is measured.
    """

    def __init__(self, measure: Callable[[], float], start: float = 0) -> None:
        self.measure, self.start = measure, start
        self.accuracies: dict[int, float] = {}
        """By the number of epochs that were done."""
        self.best: dict[str, Tensor] = {}

    def state_dict(self) -> dict[str, Any]:
        return {"accuracies": self.accuracies, "best": self.best}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.accuracies, self.best = state_dict["accuracies"], state_dict["best"]

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: Any) -> None:
        if pl_module.progress >= self.start:
            self.consider(trainer, trainer.current_epoch + 1)

    def on_fit_end(self, trainer: pl.Trainer, pl_module: Any) -> None:
        pl_module.model.load_state_dict(self.best)
        best, epoch = max((accuracy, epoch) for epoch, accuracy in self.accuracies.items())
        pl_module.summary = {"validation": best, "best epoch": epoch}

    def consider(self, trainer: pl.Trainer, epochs: int) -> None:
        """Measure the weights as they are after that many epochs, and keep them if they are the best so far."""
        model: Any = trainer.lightning_module.model
        with averaged(trainer):
            for buffer in model.buffers():  # each rank has batch statistics of its own until this
                buffer.copy_(trainer.strategy.broadcast(buffer.cpu()))
            accuracy = self.measure()
            if accuracy >= max(self.accuracies.values(), default=0):
                self.best = {key: value.to("cpu", copy=True) for key, value in model.state_dict().items()}
        self.accuracies[epochs] = accuracy
        if trainer.logger:
            trainer.logger.log_metrics({"val/robust": accuracy}, trainer.global_step)
