"""The rule that ends a trial."""

from collections.abc import Callable
from typing import Any

from robustlab.callbacks.best_epoch import BestEpoch
from robustlab.runtime.lightning import pl


class Convergence(BestEpoch):
    """Measures validation accuracy before training too, and stops once it reaches `target`."""

    def __init__(self, measure: Callable[[], float], target: float) -> None:
        super().__init__(measure)
        self.target = target

    @property
    def converged(self) -> bool:
        """Whether any epoch has reached the target."""
        return max(self.accuracies.values()) >= self.target

    def on_train_start(self, trainer: pl.Trainer, pl_module: Any) -> None:
        if not self.accuracies:
            self.consider(trainer, 0)
        trainer.should_stop = self.converged

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: Any) -> None:
        super().on_train_epoch_end(trainer, pl_module)
        trainer.should_stop = self.converged

    def on_fit_end(self, trainer: pl.Trainer, pl_module: Any) -> None:
        super().on_fit_end(trainer, pl_module)
        pl_module.summary |= {"converged": self.converged, "epochs": max(self.accuracies)}
